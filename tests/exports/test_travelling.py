"""An export is zipped, unpacked elsewhere, and read as its trainer reads it."""

import csv
import json
import re
import shlex
import shutil
import subprocess
import sys
import threading
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
import soundfile
import yaml
from machines import T4, machine
from signals import manifest
from texts import hear

import vcprep
from vcprep.exports.completion import UNFINISHED, is_complete
from vcprep.pipeline import exporting
from vcprep.runtime import files
from vcprep.runtime.machine.probe import read_machine
from vcprep.runtime.machine.record import Torch


@pytest.fixture
def travel(export, dataset, tmp_path, tmp_path_factory, monkeypatch):
    """Export, pack the files alone, delete the original, and go to where they are unpacked."""

    def go(to, **options):
        hear(dataset, ["These are the words of this clip, and no others."] * len(manifest(dataset)))
        export(to, **options)
        with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
            for name, entry in files.list_files(dest := tmp_path / "dest"):
                assert bytes(tmp_path.parent) not in Path(entry.path).read_bytes(), name
                archive.write(entry.path, name)
        shutil.rmtree(dest)
        shutil.unpack_archive(tmp_path / "a.zip", there := tmp_path_factory.mktemp("声 rented"))
        monkeypatch.chdir(there)
        assert is_complete(there)
        return there

    return go


def seconds_of(paths):
    return sum(soundfile.info(path).duration for path in paths)


def all_seconds(dataset):
    return pytest.approx(sum(row["duration"] for row in manifest(dataset)), abs=0.05)


def lines(path):
    return [line.split("|") for line in Path(path).read_text("utf-8").splitlines()]


@pytest.mark.parametrize("to", ["rvc", pytest.param("applio", marks=pytest.mark.heavy)])
def test_rvc_and_applio_have_what_their_guides_name(travel, dataset, tmp_path, to):
    for net in "GD":
        (tmp_path / f"{net}.pth").write_text(net, "utf-8")
    travel(to, name="me", pretrained=[tmp_path / "G.pth", tmp_path / "D.pth"], batch_size=1)
    rows, guide = lines("logs/me/filelist.txt"), Path("logs/me/HOW-TO-TRAIN.txt").read_text("utf-8")
    assert seconds_of(row[0] for row in rows) == all_seconds(dataset)
    assert all(Path(path).is_file() for row in rows for path in row[:4])
    assert all(Path(name).is_dir() for name in re.search("Copy (.*) from the export", guide)[1].split(" and "))
    assert [Path(path).read_text("utf-8") for path in re.findall(r"logs/\S+/[GD]\.pth", guide)] == list("GDGD")
    assert Path("assets/weights").is_dir() == (to == "rvc")


@pytest.mark.heavy
def test_so_vits_and_ddsp_find_their_data(travel, dataset):
    travel("so-vits-svc-fork")
    data = json.loads(Path("configs/44k/config.json").read_text("utf-8"))["data"]
    listed = [row[0] for key in ("training_files", "validation_files") for row in lines(data[key])]
    assert seconds_of(listed) == all_seconds(dataset)
    travel("ddsp-svc")
    data = yaml.safe_load(Path("configs/vcprep.yaml").read_text("utf-8"))["data"]
    listed = [path for key in ("train_path", "valid_path") for path in Path(data[key]).glob("audio/*/*.wav")]
    assert seconds_of(listed) == all_seconds(dataset)


def test_gpt_sovits_finds_each_clip_by_its_name_in_the_audio_folder(travel, dataset):
    there = travel("gpt-sovits")
    assert seconds_of(there / "wavs" / Path(row[0]).name for row in lines("train.list")) == all_seconds(dataset)


def test_pipers_command_runs_in_the_export(travel, dataset):
    travel("piper", machine="T4")
    words = shlex.split(re.search("python -m piper.*", Path("HOW-TO-TRAIN.txt").read_text("utf-8"))[0])
    given = dict(zip(words[4::2], words[5::2], strict=True))
    listed = [Path(given["--data.audio_dir"], row[0]) for row in lines(given["--data.csv_path"])]
    assert seconds_of(listed) == all_seconds(dataset)


def test_f5_gets_full_paths_from_the_exports_own_script(travel, dataset, tmp_path):
    there = travel("f5-tts")
    (tmp_path / "F5/data").mkdir(parents=True)
    subprocess.run([sys.executable, "-I", there / "full_paths.py"], cwd=tmp_path / "F5", check=True)
    listed = re.search(r"prepare_csv_wavs.py (\S+)", Path("HOW-TO-TRAIN.txt").read_text("utf-8"))[1]
    header, *rows = csv.reader((tmp_path / "F5" / listed).read_text("utf-8").splitlines(), delimiter="|")
    assert header == ["audio_file", "text"] and all(Path(path).is_absolute() for path, _ in rows)
    assert seconds_of(path for path, _ in rows) == all_seconds(dataset)


def test_lhotse_loads_the_moved_audio(travel, dataset):
    import lhotse

    travel("lhotse")
    assert sum(cut.load_audio().size for cut in lhotse.load_manifest("cuts.jsonl.gz")) / 44100 == all_seconds(dataset)


@pytest.mark.parametrize("to", [pytest.param("rvc", marks=pytest.mark.heavy), "audiofolder"])
def test_a_stopped_export_is_marked_until_it_is_finished(export, dataset, tmp_path, to):
    def stop(event):
        if getattr(event, "task", None) in ("Exporting", "Copying"):
            cancel.set()

    dest, cancel = tmp_path / "dest", threading.Event()
    vcprep.exclude(dataset, ["bob"])
    export(to, name="me")
    assert is_complete(dest)
    vcprep.undo(dataset)
    with pytest.raises(vcprep.Cancelled):
        export(to, name="me", on_event=stop, cancel=cancel)
    assert (dest / UNFINISHED).exists() and not is_complete(dest)
    export(to, name="me")
    assert is_complete(dest)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("NVIDIA GeForce RTX 4090", ("linux", "RTX 4090", 24)),
        ("rtx3060ti", ("linux", "RTX 3060 Ti", 8)),
        ("3060 laptop 6GB Windows", ("windows", "RTX 3060", 6)),
        ("colab", ("linux", "T4", 15)),
    ],
)
def test_a_machine_can_be_named_by_its_card(name, expected):
    found = read_machine(Path(name))
    assert (found.os, found.gpus[0].name, found.gpus[0].vram_gb) == expected


@pytest.mark.parametrize("name", ["rented.json", "RTX 4090 Laptop"])
def test_an_unknown_machine_is_refused_with_the_choices(name):
    with pytest.raises(vcprep.VcprepError, match=r"RTX 5090.*--save-machine"):
        read_machine(Path(name))


def test_the_plan_is_for_a_gpu_unless_the_cpu_is_asked_for(export, tmp_path, monkeypatch):
    def planned(**options):
        notes = export("ddsp-svc", **{"machine": None} | options).notes
        return yaml.safe_load((tmp_path / "dest/configs/vcprep.yaml").read_text("utf-8"))["device"], " ".join(notes)

    monkeypatch.setattr(exporting, "probe_machine", lambda *_: here)
    here = replace(machine(), torch=Torch("2.13.0", "cpu"))
    assert planned(device="cpu")[0] == "cpu"
    assert planned()[0] == "cuda" and "for the T4" in planned()[1]
    assert "for the RTX 4090" in planned(machine="4090")[1]
    (tmp_path / "out/config.json").unlink()
    here = replace(here, gpus=[replace(T4, name="Own card")])  # which the trainer's torch can use, if vcprep's cannot
    assert "for the Own card" in planned()[1]

"""The folders that other trainers and libraries read, and launching a trainer."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import yaml
from machines import T4, machine
from signals import VCPREP, contents, manifest, phrase, save, talk

import vcprep
from vcprep import VcprepError, files
from vcprep.trainers.faults import refuse_broken
from vcprep.trainers.install import Install, find_checkout
from vcprep.trainers.pieces import cut_points
from vcprep.trainers.rvc_family import coarse_pitch

PITCHES_HZ = (220, 110)


@pytest.fixture
def export(dataset, tiny_hubert, tmp_path):
    files.write_json(record := tmp_path / "t4.json", machine(T4).as_json())
    options = {"encoder": tiny_hubert, "allow_encoder_mismatch": True, "machine": record}
    return lambda to, **more: vcprep.export(dataset, tmp_path / "dest", to=to, **options | more)


def kept_seconds(dataset):
    return sum(row["duration"] for row in manifest(dataset) if row["kept"])


def test_recutting_loses_nothing_and_cuts_in_pauses():
    audio, phrases = talk(20)
    edges = np.array(cut_points(audio.astype(np.float32), 16000, 6.7)) / 16000
    assert (edges[0], edges[-1]) == (0, 20)
    assert np.diff(edges).max() <= 6.7
    assert not any(start < edge < end for edge in edges for start, end in phrases)


def test_coarse_pitch():
    assert coarse_pitch(np.array([0, 50, 440, 1100, 2000])).tolist() == [1, 1, 122, 255, 255]


@pytest.mark.parametrize(("to", "rate"), [("rvc", "40k"), ("applio", "32k")])
def test_rvc_and_applio_folders(export, dataset, tmp_path, to, rate):
    export(to, name="me", model_rate=rate)
    dest, seconds = tmp_path / "dest", 0
    for line in (dest / "logs/me/filelist.txt").read_text("utf-8").split("\n"):
        *paths, speaker = line.split("|")
        audio, hz = soundfile.read(dest / paths[0])
        content, coarse, f0_hz = (np.load(dest / path) for path in paths[1:])
        assert (hz, soundfile.info(dest / paths[0]).subtype) == (int(rate[:2]) * 1000, "FLOAT")
        assert 100 < (dest / paths[0]).stat().st_size // (3 * hz // 100) <= 900
        assert content.shape == ((len(audio) * 16000 // hz - 400) // 320 + 1, 768)
        assert len(coarse) == len(f0_hz) >= 2 * len(content)
        assert (f0_hz == 0).any() == (to == "applio")
        assert np.median(f0_hz[f0_hz > 0]) == pytest.approx(PITCHES_HZ[int(speaker)], rel=0.15)
        assert 0.675 < np.abs(audio).max() < 0.95
        seconds += len(audio) / hz
    assert seconds == pytest.approx(kept_seconds(dataset), abs=0.01)

    (checkpoint := dest / "logs/me/G_100.pth").write_bytes(b"mine")
    (cache := (dest / paths[0]).with_suffix(".spec.pt")).write_bytes(b"stale")
    vcprep.exclude(dataset, ["ann"])
    assert export(to, name="me").seconds == pytest.approx(kept_seconds(dataset), abs=0.01)
    assert {path.name[0] for path in dest.glob("logs/me/*/*")} == {"1"}  # Bob keeps his number
    assert (checkpoint.read_bytes(), cache.exists()) == (b"mine", False)


def test_so_vits_folder(export, dataset, tmp_path):
    export("so-vits-svc-fork", from_scratch=True)
    dest = tmp_path / "dest"
    config = json.loads((dest / "configs/44k/config.json").read_text("ascii"))
    assert (config["spk"], config["model"]["pretrained"], config["train"]["fp16_run"]) == (
        {"ann": 0, "bob": 1},
        "none",
        True,
    )
    training, validation = (
        (dest / config["data"][key]).read_text("utf-8").split() for key in ("training_files", "validation_files")
    )
    assert validation
    assert not set(training) & set(validation)
    for line in training + validation:
        data = torch.load(dest / f"{line}.data.pt", weights_only=True)
        frames = data["audio"].shape[1] // 512
        shapes = {
            "spec": (1025, frames),
            "mel_spec": (80, frames),
            "f0": (frames,),
            "uv": (frames,),
            "content": (768, frames),
            "spk": (),
        }
        assert {key: tuple(value.shape) for key, value in data.items() if key != "audio"} == shapes
        padded = torch.nn.functional.pad(data["audio"], (768, 768), mode="reflect")[0]
        spectrum = torch.stft(padded, 2048, 512, window=torch.hann_window(2048), center=False, return_complex=True)
        assert (data["spec"] - (spectrum.abs() ** 2 + 1e-6).sqrt()).abs().max() < 1e-3
        assert data["f0"][data["uv"] == 1].median() == pytest.approx(PITCHES_HZ[data["spk"]], rel=0.15)
        assert frames <= 800


def test_ddsp_folder_pads_short_clips_and_skips_none(export, dataset, tmp_path):
    shutil.rmtree(dataset)
    for seed, seconds in enumerate((1, 3, 4)):
        save(tmp_path / f"raw/{seed}.wav", phrase(seconds, seed=seed))
    vcprep.slice(tmp_path / "raw", dataset)
    assert "1 clip lengthened" in export("ddsp-svc").notes[0]
    config = yaml.safe_load((tmp_path / "dest/configs/vcprep.yaml").read_text("utf-8"))
    assert (config["device"], config["model"]["n_spk"]) == ("cuda", 1)
    paths = list(tmp_path.glob("dest/data/*/audio/1_*/*.wav"))
    assert sorted(soundfile.info(path).duration for path in paths) == pytest.approx([2.15, 3, 4])
    for path in paths:
        audio = soundfile.read(path)[0]
        units, f0_hz, volume = (
            np.load(path.parents[2] / kind / path.parent.name / f"{path.name}.npy")
            for kind in ("units", "f0", "volume")
        )
        assert units.shape == (len(f0_hz), 768) == (len(audio) // 512 + 1, 768)
        assert volume[20] == pytest.approx(np.sqrt(np.mean(audio[20 * 512 - 256 :][:512] ** 2)), abs=1e-4)


def test_the_wrong_encoder_and_a_foreign_project_are_refused(export, tmp_path):
    with pytest.raises(VcprepError, match="--allow-encoder-mismatch"):
        export("rvc", allow_encoder_mismatch=False)
    save(tmp_path / "dest/logs/me/0_gt_wavs/0_0.wav", phrase(1))
    with pytest.raises(VcprepError, match="Nothing was touched"):
        export("rvc", name="me")
    with pytest.raises(VcprepError, match="--name"):
        export("rvc", name="../me")


def test_audiofolder_loads_in_datasets(dataset, tmp_path):
    import datasets

    vcprep.export(dataset, tmp_path / "dest", to="audiofolder")
    loaded = datasets.load_dataset("audiofolder", data_dir=str(tmp_path / "dest"), cache_dir=str(tmp_path / "cache"))
    assert list(loaded) == ["train"]
    for got, row in zip(
        loaded["train"].cast_column("audio", datasets.Audio(decode=False)), manifest(dataset), strict=True
    ):
        assert (got["speaker"], got["pitch_mean_hz"], got["snr_db"]) == (
            row["speaker"],
            row["pitch_mean_hz"],
            row["snr_db"],
        )
        assert Path(got["audio"]["path"]).read_bytes() == (dataset / row["path"]).read_bytes()


def test_lhotse_loads_in_lhotse(dataset, tmp_path):
    import lhotse

    vcprep.export(dataset, tmp_path / "dest", to="lhotse")
    lhotse.validate_recordings_and_supervisions(
        *(lhotse.load_manifest(tmp_path / f"dest/{n}.jsonl.gz") for n in ("recordings", "supervisions"))
    )
    for cut, row in zip(lhotse.load_manifest(tmp_path / "dest/cuts.jsonl.gz"), manifest(dataset), strict=True):
        assert (cut.supervisions[0].speaker, cut.supervisions[0].custom["source_start"]) == (
            row["speaker"],
            row["start"],
        )
        assert np.array_equal(cut.load_audio()[0], soundfile.read(dataset / row["path"], dtype="float32")[0])


@pytest.mark.parametrize(
    ("python", "entry"), [("runtime/python.exe", "infer/modules/train/train.py"), ("env/python.exe", "train/train.py")]
)
def test_a_portable_bundle_is_found_inside_the_folder_it_was_unpacked_to(tmp_path, python, entry):
    for name in (python, entry):
        files.write_text(tmp_path / "RVC1006" / name, "")
    (tmp_path / "RVC1006" / python).chmod(0o755)
    found = find_checkout("RVC", tmp_path, None, ("infer/modules/train/train.py", "train/train.py"), ("rvc",))
    assert (found.python, found.entry) == (str(tmp_path / "RVC1006" / python), entry)


def test_a_known_broken_install_is_named_with_its_fix(tmp_path):
    files.write_text(tmp_path / "plots.py", "np.fromstring(figure.canvas.tostring_rgb())")
    for name, version in (("numpy", "2.4.0"), ("matplotlib", "3.9.2")):
        files.write_text(tmp_path / f"{name}-{version}.dist-info/METADATA", f"Name: {name}\nVersion: {version}\n")
    files.write_text(tmp_path / "torch.py", "__version__ = '2.9.1+cu126'")
    files.write_text(tmp_path / "torchaudio.py", "raise OSError")
    install = Install(tmp_path, sys.executable, "train.py")
    with pytest.raises(VcprepError, match=r"(?s)numpy<2\.3.*torchaudio<=2\.9\.1.*/cu126") as refusal:
        refuse_broken("it", install, plots="plots.py", torchaudio=True)
    assert "matplotlib" not in str(refusal.value)


# Stands in for RVC: takes its flags, and like it exits with 0 whatever happens.
STAND_IN = """
import pathlib, sys, time
flags = dict(zip(sys.argv[1::2], sys.argv[2::2]))
mood = pathlib.Path("mood").read_text()
if int(flags["-bs"]) > 2 or mood == "fail":
    print("torch.OutOfMemoryError: CUDA out of memory" if mood != "fail" else "KeyError: 'weights'")
    sys.exit(0)
try:
    for epoch in range(1, int(flags["-te"]) + 1):
        print(f"====> Epoch: {epoch}")
        pathlib.Path(f"logs/{flags['-e']}/G_2333333.pth").touch()
        pathlib.Path(f"assets/weights/{flags['-e']}_e{epoch}_s0.pth").touch()
        time.sleep(60 * (mood == "slow"))
    pathlib.Path(f"assets/weights/{flags['-e']}.pth").touch()
except KeyboardInterrupt:
    print("heard ctrl-c")
"""


@pytest.fixture(scope="module")
def _beside_rvc(_sliced, tiny_hubert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("launch")
    shutil.copytree(_sliced, folder / "out")
    shutil.copytree(tiny_hubert, folder / "my rvc/assets/hubert_base")
    files.write_text(folder / "my rvc/train/train.py", STAND_IN)
    files.write_text(
        folder / "my rvc/train/train_index.py", "import sys; open(f'logs/{sys.argv[1]}/added_1.index', 'w')"
    )
    result = launch(folder, dry_run=True)
    assert (result.command[:3], list(folder.glob("my rvc/assets/weights/*"))) == (
        [sys.executable, "-m", "train.train"],
        [],
    )
    return folder


@pytest.fixture
def rvc(_beside_rvc, tmp_path):
    return shutil.copytree(_beside_rvc, tmp_path / "launch")


def launch(folder, mood="fine", **options):
    files.write_text(folder / "my rvc/mood", mood)
    usual = {
        "trainer": "rvc",
        "trainer_path": folder / "my rvc",
        "trainer_python": sys.executable,
        "from_scratch": True,
    }
    return vcprep.train(folder / "out", name="me", device="cpu", **usual | options)


def test_out_of_memory_starts_it_again_with_a_smaller_batch(rvc):
    result = launch(rvc, batch_size=8, epochs=2)
    assert (Path(result.model).name, Path(result.index).name) == ("me.pth", "added_1.index")
    assert files.read_json(rvc / "out/runs/rvc/summary.json")["out_of_memory_at"] == [8, 4]
    before = contents(rvc, "out/runs/rvc/train.log")
    assert launch(rvc, batch_size=2, epochs=2).resumed_from == result.steps
    assert contents(rvc, "out/runs/rvc/train.log") == before


def test_success_is_judged_by_files_and_not_by_status(rvc):
    with pytest.raises(VcprepError, match=r"(?s)without writing.*KeyError"):
        launch(rvc, "fail")


def test_missing_pretrained_weights_are_named(rvc):
    with pytest.raises(VcprepError, match=r"f0G40k\.pth.*--from-scratch"):
        launch(rvc, from_scratch=False)


def test_max_minutes_stops_at_the_next_save(rvc):
    result = launch(rvc, "slow", max_minutes=1e-5)
    assert (result.stopped, Path(result.model).name) == ("the time was up", "me_e1_s0.pth")


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_is_passed_on(rvc):
    files.write_text(rvc / "my rvc/mood", "slow")
    options = [
        "--trainer",
        "rvc",
        "--trainer-path",
        rvc / "my rvc",
        "--trainer-python",
        sys.executable,
        "--from-scratch",
        "--name",
        "me",
    ]
    process = subprocess.Popen([*VCPREP, "train", rvc / "out", "--device", "cpu", *options])
    while not any(rvc.glob("my rvc/assets/weights/*")):
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    assert "heard ctrl-c" in (rvc / "out/runs/rvc/train.log").read_text("utf-8")

"""Finding, starting and judging the other trainers, with fakes in their place."""

import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import fake_trainers
import pytest
from machines import T4, machine
from signals import VCPREP, contents

import vcprep
from vcprep import VcprepError, trainers
from vcprep.dataset.folder import Dataset
from vcprep.exports.schedule import Schedule
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.machine import cards
from vcprep.runtime.machine.readings import Reading, Sampler
from vcprep.runtime.machine.record import Gpu, Torch
from vcprep.sizing.cost import Settings
from vcprep.trainers import checkpoints, launch, monitor
from vcprep.trainers.base import TrainOptions
from vcprep.trainers.rvc import _command

SOVITS = "so-vits-svc-fork"


def summary(dataset):
    return files.read_json(next(dataset.glob("runs/*/summary.json")))


@pytest.mark.parametrize(
    ("kind", "model", "index"),
    [
        ("rvc", "me.pth", "added_1.index"),
        ("rvc older", "me.pth", None),
        ("applio 3.7.0", "me_2e_0s.pth", "me.index"),
        ("applio 3.6.4", "me_2e_0s.pth", "me.index"),
        ("applio 3.6.3", "me_2e_0s.pth", "me.index"),
        (SOVITS, "G_{}.pth", None),
        ("ddsp-svc", "model_{}.pt", None),
    ],
)
def test_a_trainer_that_dies_after_a_save_has_not_finished_and_the_next_run_does(
    train, dataset, home, kind, model, index
):
    with pytest.raises(VcprepError, match=r"without writing its finished model.*killed.*goes on from its save"):
        train(kind, "killed", save_every=1)
    died = summary(dataset)
    assert died["stopped"].startswith("it failed")
    result = train(kind, save_every=1)
    assert (result.resumed_from, result.steps) == (died["steps"], 2 * died["steps"])
    assert (Path(result.model).name, result.index and Path(result.index).name) == (model.format(result.steps), index)
    assert summary(dataset)["stopped"] == result.stopped == "it reached its last step"
    assert "FOR TESTING ONLY" in str(result)
    options = TrainOptions(trainer_path=home, trainer_python=sys.executable, name="me")
    listed = trainers.for_dataset(kind.split()[0], Context(), Dataset(dataset), options).checkpoints()
    assert [each.epoch or each.step / died["steps"] for each in (listed[0], listed[-1])] == [1, 2]
    assert listed[-1].path == Path(result.model)


@pytest.mark.parametrize(
    ("kind", "script", "text", "reason"),
    [
        ("applio 3.2.8", "app.py", "", r"also takes version, pitch_guidance.*3\.2\.9 to 3\.7\.0"),
        ("rvc", "train/utils.py", fake_trainers.RVC_PARSER.replace("-sw", "-x"), "does not take -sw.*RVC1006"),
        ("rvc", "train/utils.py", fake_trainers.RVC_PARSER + "parser.add_argument('-x', required=True)", "needs -x"),
        (SOVITS, "so_vits_svc_fork/train.py", "", r"knows nothing of .*4\.0 to 4\.2\.30"),
        ("ddsp-svc", "train.py", "CombSubFast", "no CombSubSuperFast.*5.0"),
        ("ddsp-svc 6", "train_reflow.py", "", "no train.py, which version 6 dropped.*5.0"),
    ],
    ids=range(6),
)
def test_an_unknown_version_is_refused_before_the_export(train, home, tmp_path, kind, script, text, reason):
    if kind != "ddsp-svc 6":
        fake_trainers.install(kind, home)
    files.write_text(home / script, text)
    with pytest.raises(VcprepError, match=reason):
        train(kind)
    assert not list(tmp_path.rglob("vcprep-export.jsonl"))


def test_applio_3_7_has_settings_of_its_own_and_its_batches_move_the_bar(train, dataset, home):
    train("applio 3.7.0", epochs=1)
    assert not (home / "assets").exists()
    applio = trainers.program_called("applio")
    ends = ("batch=1/40", "batch=10/40", "batch=40/40", "time=12:00:00 | lowest_value=1 (epoch 1 and step 2)")
    steps = [applio.parse_step(f"me | epoch=3 | step=7 | {end}", Schedule(40, 400, 40)) for end in ends]
    assert steps == [81, 90, 120, 120]


def test_out_of_memory_starts_it_again_with_a_smaller_batch(train, dataset):
    result = train("rvc", batch_size=8)
    assert summary(dataset)["out_of_memory_at"] == [8, 4]
    before = contents(dataset, "runs/rvc/train.log")
    assert train("rvc", batch_size=2).resumed_from == result.steps
    assert contents(dataset, "runs/rvc/train.log") == before


def test_a_child_killed_for_memory_is_known_by_the_systems_count(train, monkeypatch):
    monkeypatch.setattr(launch, "kills_for_memory", iter(range(9)).__next__)
    with pytest.raises(VcprepError, match=r"ran out of memory \(RAM\) even at a batch size of 1"):
        train("applio 3.6.4", "killed", save_every=1)


def test_a_small_paging_file_costs_workers_and_not_the_batch(train, dataset):
    train("ddsp-svc", "paging-file", batch_size=2, num_workers=4)
    restart = {"because": "ran out of RAM", "at_step": 0, "from_step": 0, "batch_size": 2, "num_workers": 1}
    assert summary(dataset)["restarts"] == [restart]


def test_swapping_is_said_once_and_cured_with_fewer_workers(train, dataset, monkeypatch, capsys):
    config = dataset / "runs" / SOVITS / "configs/44k/config.json"
    monkeypatch.setattr(monitor, "READ_EVERY_S", 0)
    monkeypatch.setattr(
        Sampler, "read", lambda self: Reading(15, 2**30 * (files.read_json(config)["train"]["num_workers"] > 1), 2**27)
    )
    result = train(SOVITS, "swapping", num_workers=4, epochs=40, save_every=40)
    written = summary(dataset)
    assert capsys.readouterr().err.count("68 MB a second go through swap") == 1
    assert list(written["bottlenecks"]) == ["swapping"]
    assert [(restart["because"], restart["num_workers"]) for restart in written["restarts"]] == [("was swapping", 1)]
    assert (written["readings"][0]["swapped_bytes"], result.stopped) == (2**30, "it reached its last step")
    bars = [
        line for line in files.read_text(config.parents[2] / "train.log").split("$ ")[-1].split("\n") if "/39" in line
    ]
    assert len(bars) == result.steps  # each was drawn three times


def test_success_is_judged_by_files_and_not_by_status(train):
    with pytest.raises(VcprepError, match=r"(?s)without writing.*KeyError"):
        train("rvc", "fail")


def test_missing_pretrained_weights_are_named(train):
    with pytest.raises(VcprepError, match=r"f0G40k\.pth.*--from-scratch"):
        train("rvc", from_scratch=False)


def test_max_minutes_stops_at_the_next_save(train):
    result = train("rvc", "slow", max_minutes=1e-5, save_every=1)
    assert (result.stopped, Path(result.model).name) == ("the time was up", "me_e1_s0.pth")


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_is_passed_on_and_recorded(train, dataset, home, tiny_hubert):
    shutil.copytree(tiny_hubert, home / "assets/hubert_base")  # its own copy needs no flag
    fake_trainers.install("rvc", home)
    assert train("rvc", "slow", encoder=None, dry_run=True).command[:3] == [sys.executable, "-m", "train.train"]
    assert not any(home.glob("assets/weights/*"))
    options = ["--trainer", "rvc", "--trainer-path", home, "--trainer-python", sys.executable, "--from-scratch"]
    process = subprocess.Popen([*VCPREP, "train", dataset, "--device", "cpu", "--name", "me", *options])
    while "====>" not in "".join(map(files.read_text, dataset.glob("runs/rvc/train.log"))):
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    assert "KeyboardInterrupt" in files.read_text(dataset / "runs/rvc/train.log")
    assert summary(dataset)["stopped"] == "it was interrupted"


def test_rvc_gets_the_number_of_a_card_that_is_named_by_uuid(dataset, home, monkeypatch):
    fake_trainers.install("rvc", home)
    rvc = trainers.for_dataset(
        "rvc", Context(), Dataset(dataset), TrainOptions(trainer_path=home, trainer_python=sys.executable)
    )
    on_card = Settings(1, 4, "fp16", "cuda")
    monkeypatch.setattr(cards, "nvidia_smi", lambda *words: "GPU 0: T4 (UUID: GPU-a-1)\nGPU 1: T4 (UUID: GPU-b-2)\n")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-b-2")
    command = _command(rvc, on_card, Schedule(1, 1, 1), older=False)
    assert (command[command.index("-g") + 1], rvc.program.environment(rvc, on_card)["CUDA_DEVICE_ORDER"]) == (
        "1",
        "PCI_BUS_ID",
    )
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "MIG-c-3")
    with pytest.raises(VcprepError, match="only by its number"):
        rvc.prepare(on_card)


@pytest.mark.parametrize(
    ("trainer", "on_mac", "on_arc"),
    [
        (SOVITS, "mps fp32", "cpu fp32"),
        ("rvc", "cpu fp32", "cpu fp32"),
        ("applio", "mps fp32", "cpu fp32"),
        ("ddsp-svc", "mps fp32", "xpu fp32"),
    ],
)
def test_a_plan_names_the_device_that_the_trainer_will_really_use(dataset, tmp_path, trainer, on_mac, on_arc):
    mac = machine(Gpu("apple", "Apple M2", 16, 12), torch=Torch("2.13.0", "mps"), os="macos")
    arc = machine(Gpu("intel", "Intel Arc A770", 16, 15), torch=Torch("2.13.0+xpu", "xpu"))
    for record, expected in ((mac, on_mac), (arc, on_arc), (machine(T4), "cuda")):
        files.write_json(tmp_path / "machine.json", record.as_json())
        config = vcprep.tune(dataset, trainer=trainer, machine=tmp_path / "machine.json")
        assert "{device} {precision}".format(**config.train).startswith(expected)
        assert ("has no code for" in config.reasons["device"]) == expected.startswith("cpu")


@pytest.mark.parametrize(
    ("line", "memory"),
    [
        ("RuntimeError: MPS backend out of memory (MPS allocated: 7.23 GB)", "VRAM"),
        ("RuntimeError: Invalid buffer size: 12.5 GB", "VRAM"),
        ("OSError: [WinError 1455] 页面文件太小", "RAM"),
        ("RuntimeError: Couldn't open shared file mapping: <torch_1>, error code: <1455>", "RAM"),
        ("RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed.", "RAM"),
        ("DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes.", "RAM"),
        ("me | epoch=3 | step=1455", None),
    ],
    ids=range(7),
)
def test_which_memory_ran_out(line, memory):
    assert launch.shortage_in(line) == memory


def test_a_checkpoint_is_opened_only_when_it_has_changed(tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(checkpoints, "open", lambda *given: opened.append(given) or open(*given), raising=False)  # noqa: SIM115
    (path := tmp_path / "D_1.pth").write_bytes(b"PK\x03\x04 half written")
    assert [checkpoints.is_complete(path) for _ in range(3)] == [False] * 3
    zipfile.ZipFile(path, "w").close()
    assert ([checkpoints.is_complete(path) for _ in range(3)], len(opened)) == ([True] * 3, 2)


def test_a_finished_model_whose_checkpoints_are_gone_is_not_written_over(train, home):
    model = Path(train("rvc").model)
    model.write_bytes(finished := model.read_bytes() + b"finished")
    (home / "logs/me/G_2333333.pth").unlink()
    assert train("rvc").resumed_from is None
    assert (home / "assets/weights/me (earlier).pth").read_bytes() == finished

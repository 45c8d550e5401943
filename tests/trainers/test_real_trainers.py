"""A few real steps in each trainer. Each test skips unless the environment says where its trainer is."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from signals import VCPREP, phrase, save

import vcprep
from vcprep.runtime import files
from vcprep.trainers.locate import python_in

pytestmark = pytest.mark.heavy
COMPARE = """
import sys, torch
from so_vits_svc_fork import utils
from so_vits_svc_fork.modules.mel_processing import spec_to_mel_torch, spectrogram_torch
settings, data = utils.get_hparams("configs/44k/config.json"), torch.load(sys.argv[1], weights_only=True)
spec = spectrogram_torch(data["audio"], settings)[0]
print(max((spec - data["spec"]).abs().max(), (spec_to_mel_torch(spec, settings) - data["mel_spec"]).abs().max()).item())
"""


@pytest.fixture(autouse=True)
def _real_encoders(monkeypatch):
    monkeypatch.delenv("VCPREP_OFFLINE")


def slice_a_few_clips(tmp_path):
    if not (tmp_path / "out").exists():
        vcprep.slice(Path(vcprep.__file__).with_name("demo.opus"), tmp_path / "out", max_seconds=6)
        vcprep.exclude(tmp_path / "out", [path.stem for path in sorted(tmp_path.glob("out/clips/*/*/*.wav"))[5:]])


def train(variable, trainer, tmp_path, **options):
    if not (place := os.environ.get(variable)):
        pytest.skip(f"{variable} is not set")
    slice_a_few_clips(tmp_path)
    python = None if trainer == "so-vits-svc-fork" else os.environ.get("VCPREP_TEST_PYTHON")
    usual = {
        "encoder": "facebook/wav2vec2-base-960h",
        "allow_encoder_mismatch": True,
        "from_scratch": True,
        "batch_size": 1,
    }
    result = vcprep.train(
        tmp_path / "out", trainer=trainer, trainer_path=place, trainer_python=python, **usual | options
    )
    assert Path(result.model).stat().st_size > 10**7
    return result


def test_sovits(tmp_path):
    result = train("VCPREP_TEST_SOVITS", "so-vits-svc-fork", tmp_path, max_steps=2)
    assert (result.steps, Path(result.model).name) == (2, "G_2.pth")
    for data in list(Path(result.folder).glob("dataset/44k/*/*.data.pt"))[:2]:
        answer = subprocess.check_output(
            [python_in(Path(os.environ["VCPREP_TEST_SOVITS"])), "-c", COMPARE, data], cwd=result.folder
        )
        print("largest difference from its own spectrograms:", difference := float(answer.split()[-1]))
        assert difference < 1e-3


@pytest.fixture
def memory_group():
    """A version 1 memory cgroup, made in the folder that the environment names. It needs root, and swap."""
    if not (os.environ.get("VCPREP_TEST_CGROUP") and os.environ.get("VCPREP_TEST_SOVITS")):
        pytest.skip("VCPREP_TEST_CGROUP or VCPREP_TEST_SOVITS is not set")
    (group := Path(os.environ["VCPREP_TEST_CGROUP"], f"vcprep-test-{os.getpid()}")).mkdir()
    (group / "memory.limit_in_bytes").write_text("6G")
    yield group
    group.rmdir()


def test_sovits_in_swap_is_named_and_started_again(tmp_path, memory_group):
    slice_a_few_clips(tmp_path)
    command = [*VCPREP, "train", tmp_path / "out", "--trainer", "so-vits-svc-fork", "--from-scratch"]
    command += ["--trainer-path", os.environ["VCPREP_TEST_SOVITS"], "--device", "cpu", "--batch-size", "1"]
    command += ["--encoder", "facebook/wav2vec2-base-960h", "--allow-encoder-mismatch", "--num-workers", "2"]
    with subprocess.Popen(
        [*command, "--epochs", "10", "--save-every", "10"],
        stderr=subprocess.PIPE,
        encoding="utf-8",
        preexec_fn=lambda: (memory_group / "cgroup.procs").write_text("0"),
    ) as process:
        for line in process.stderr:
            print(line, end="", flush=True)
            if line.startswith("Training so-vits"):  # only now: the tuner would refuse to start in so little
                (memory_group / "memory.limit_in_bytes").write_text("2200M")
            if "use a larger machine" in line:  # one worker less does not make up for this cap
                process.send_signal(signal.SIGINT)
    summary = files.read_json(tmp_path / "out/runs/so-vits-svc-fork/summary.json")
    print(summary | {"readings": summary["readings"][-2:]})
    assert (process.returncode, list(summary["bottlenecks"])) == (130, ["swapping", "still-swapping"])
    assert [(restart["because"], restart["num_workers"]) for restart in summary["restarts"]] == [("was swapping", 1)]


@pytest.mark.parametrize(
    ("variable", "trainer"),
    [("VCPREP_TEST_RVC", "rvc"), ("VCPREP_TEST_RVC_OLDER", "rvc"), ("VCPREP_TEST_APPLIO", "applio")],
)
def test_rvc_family(tmp_path, variable, trainer):
    name = f"vcprep-test-{os.getpid()}"
    result = train(variable, trainer, tmp_path, epochs=1, name=name, model_rate="32k")
    assert result.steps == 5
    assert bool(result.index) != variable.endswith("OLDER")
    shutil.rmtree(Path(result.folder, "logs", name))
    for path in Path(result.folder).glob(f"assets/*/{name}*"):
        path.unlink()


def test_ddsp(tmp_path):
    assert train("VCPREP_TEST_DDSP", "ddsp-svc", tmp_path, max_steps=3).steps == 3
    resumed = train("VCPREP_TEST_DDSP", "ddsp-svc", tmp_path, max_steps=6)
    assert (resumed.resumed_from, resumed.steps) == (3, 6)


def test_the_demo_with_the_default_encoder(tmp_path):
    assert vcprep.demo(tmp_path / "demo", max_steps=5).steps == 5
    result = vcprep.convert(tmp_path / "demo/dataset", save(tmp_path / "a.wav", phrase(2)), tmp_path / "b.flac")
    assert result.files[0].seconds == 2

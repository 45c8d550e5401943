"""A few real steps in each trainer. Each test skips unless the environment says where its trainer is."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from signals import phrase, save

import vcprep
from vcprep.trainers.install import python_in

pytestmark = pytest.mark.heavy
COMPARE = """
import sys, torch
from so_vits_svc_fork import utils
from so_vits_svc_fork.modules.mel_processing import spec_to_mel_torch, spectrogram_torch
settings, data = utils.get_hparams("configs/44k/config.json"), torch.load(sys.argv[1], weights_only=True)
spec = spectrogram_torch(data["audio"], settings)[0]
print(max((spec - data["spec"]).abs().max(), (spec_to_mel_torch(spec, settings) - data["mel_spec"]).abs().max()).item())
"""


def train(variable, trainer, tmp_path, **options):
    if not (place := os.environ.get(variable)):
        pytest.skip(f"{variable} is not set")
    if not (tmp_path / "out").exists():
        vcprep.slice(Path(vcprep.__file__).with_name("demo.opus"), tmp_path / "out", max_seconds=6)
        vcprep.exclude(tmp_path / "out", [path.stem for path in sorted(tmp_path.glob("out/clips/*/*/*.wav"))[5:]])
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
    assert (
        vcprep.convert(tmp_path / "demo/dataset", save(tmp_path / "a.wav", phrase(2)), tmp_path / "b.flac").files[0][
            "seconds"
        ]
        == 2
    )

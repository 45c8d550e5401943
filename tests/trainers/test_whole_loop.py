"""Install, train, convert and pack with the real trainers, and load the pack with their own code.

The packages come from their indexes. The code comes from a checkout, and random weights stand in for the pretrained.
"""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import mirror
import numpy as np
import pytest
import soundfile
from signals import phrase, save
from uv import find_uv_bin

import vcprep
from vcprep.runtime import files
from vcprep.trainers import installing, places
from vcprep.trainers.locate import python_in
from vcprep.trainers.rvc_family import PRETRAINED

pytestmark = pytest.mark.heavy
SOVITS = "so-vits-svc-fork"
_RANDOM_WEIGHTS = """
import json, sys, types, torch
sys.modules["torchaudio"] = types.ModuleType("torchaudio")
if sys.argv[1] == "applio":
    from rvc.lib.algorithm.discriminators import MultiPeriodDiscriminator as D
    from rvc.lib.algorithm.synthesizers import Synthesizer
    G = Synthesizer(1025, 32, **json.load(open("rvc/configs/40000.json"))["model"], use_f0=True, sr=40000)
else:
    from infer.module.models import MultiPeriodDiscriminatorV2 as D, SynthesizerTrnMs768NSFsid
    G = SynthesizerTrnMs768NSFsid(1025, 32, **json.load(open("configs/v1/40k.json"))["model"], is_half=False, sr="40k")
for name, network in (("G", G), ("D", D())):
    torch.save({"model": {k: v.half() for k, v in network.state_dict().items()}}, f"{sys.argv[2]}/f0{name}40k.pth")
"""
_APPLIO_CONVERTS = """
import sys, faiss
from rvc.infer.infer import VoiceConverter
source, output, model, index = sys.argv[1:]
assert faiss.read_index(index).d == 768
(converter := VoiceConverter()).convert_audio(source, output, model, index, f0_method="crepe-tiny")
converter.net_g.load_state_dict(converter.cpt["weight"], strict=True)
"""
_RVC_LOADS = """
import sys, faiss, torch
from infer.module.models import SynthesizerTrnMs768NSFsid
stored = torch.load(sys.argv[1])
network = SynthesizerTrnMs768NSFsid(*stored["config"], is_half=False)
del network.enc_q
network.load_state_dict(stored["weight"], strict=True)
assert faiss.read_index(sys.argv[2]).d == 768
"""


def stand_ins(trainer, tmp_path):
    if trainer == SOVITS:  # it keeps its random weights where a checkpoint has none
        empty = mirror.saved({"model": {}, "iteration": 0, "learning_rate": 1e-4, "optimizer": None})
        return {f"clean_{net}_320000.pth": empty for net in "GD"}
    if not (source := Path(os.environ["VCPREP_TEST_SOURCES"], trainer)).is_dir():
        pytest.skip(f"{source} is not there")
    subprocess.run([sys.executable, "-B", "-c", _RANDOM_WEIGHTS, trainer, tmp_path], cwd=source, check=True)
    held = dict.fromkeys(PRETRAINED, mirror.saved({})) | {
        path.name: path.read_bytes() for path in tmp_path.glob("*.pth")
    }
    return held | {f"{installing.recipe_of(trainer).source.commit}.zip": mirror.archive_of(mirror.contents_of(source))}


def is_sound(path, seconds):
    audio, rate = soundfile.read(path)
    return len(audio) / rate == pytest.approx(seconds, abs=0.05) and np.isfinite(audio).all() and audio.std() > 0


@pytest.mark.parametrize("trainer", ["applio", SOVITS, "rvc"])
def test_from_installing_to_a_pack_that_the_trainer_loads(trainer, tiny_hubert, tmp_path, monkeypatch):
    if not os.environ.get("VCPREP_TEST_SOURCES"):
        pytest.skip("VCPREP_TEST_SOURCES is not set")
    monkeypatch.setenv("VCPREP_DATA", os.environ.get("VCPREP_TEST_DATA", str(tmp_path / "data")))
    if not places.is_installed(trainer):
        with monkeypatch.context() as online, mirror.serving(mirror.encoder_files(tiny_hubert), online) as server:
            server.held.update(stand_ins(trainer, tmp_path))
            online.delenv("VCPREP_OFFLINE")
            assert vcprep.install(trainer, yes=True).steps >= 2

    speech, rate = soundfile.read(Path(vcprep.__file__).with_name("demo.opus"))
    soundfile.write(tmp_path / "speech.wav", speech[: 19 * rate], rate)  # just enough to be allowed to train
    vcprep.slice(tmp_path / "speech.wav", out := tmp_path / "out", max_seconds=6, jobs=1)
    trained = vcprep.train(out, trainer=trainer, voice="all", max_steps=2, batch_size=1, device="cpu", jobs=1)
    assert Path(trained.model).stat().st_size > 10**7
    seconds = soundfile.info(line := save(tmp_path / "line.wav", phrase(2))).duration
    assert is_sound(vcprep.convert(out, line, tmp_path / "ours.wav").files[0].output, seconds)
    with zipfile.ZipFile(vcprep.pack(out, tmp_path / "ann.zip").path) as pack:
        pack.extractall(folder := tmp_path / "pack")
    assert is_sound(folder / "sample.wav", 6)

    python, theirs = python_in(home := places.home_of(trainer)), tmp_path / "theirs.wav"
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    if trainer == "rvc":
        subprocess.run([python, "-c", _RVC_LOADS, folder / "ann.pth", folder / "ann.index"], cwd=home, check=True)
        return
    if trainer == "applio":  # its own conversion needs more packages than vcprep's
        subprocess.run([find_uv_bin(), "pip", "install", "-p", python, "-r", "requirements.txt"], cwd=home, check=True)
        command, place = [python, "-c", _APPLIO_CONVERTS, line, theirs, folder / "ann.pth", folder / "ann.index"], home
    else:
        for name, data in mirror.encoder_files(tiny_hubert).items():  # it takes a folder in place of the hub's model
            files.write_bytes(folder / "lengyue233/content-vec-best" / name, data)
        command = [Path(python).with_name("svc"), "infer", line, "-o", theirs, "-m", "G_ann.pth", "-c", "config.json"]
        command, place = [*command, "-fm", "crepe-tiny", "-na", "-d", "cpu"], folder
    subprocess.run(command, cwd=place, check=True)
    assert is_sound(theirs, seconds)

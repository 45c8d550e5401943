import os
import sys

import fake_trainers
import pytest

import vcprep
from vcprep.trainers import launch


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("FAKE_PYTHON", sys.executable)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "my trainer"), prepend=os.pathsep)
    monkeypatch.setattr(launch, "kills_for_memory", lambda: 0)
    for module in ("applio", "ddsp"):  # the check imports torch
        monkeypatch.setattr(f"vcprep.trainers.{module}.check_dependencies", lambda *given, **more: None)
    return tmp_path / "my trainer"


@pytest.fixture
def train(dataset, home, tiny_hubert, monkeypatch):
    def train(kind, mood="fine", **options):
        if not home.exists():
            fake_trainers.install(kind, home)
        monkeypatch.setenv("FAKE_MOOD", mood)
        usual = {"trainer": kind.split()[0], "trainer_path": home, "trainer_python": sys.executable, "name": "me"}
        usual |= {"encoder": tiny_hubert, "allow_encoder_mismatch": True, "from_scratch": True, "device": "cpu"}
        return vcprep.train(dataset, **usual | {"batch_size": 1, "epochs": 2, "jobs": 1} | options)

    return train

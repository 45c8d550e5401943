import pytest
from signals import save, talk

import vcprep


@pytest.fixture
def raw(tmp_path):
    save(tmp_path / "raw/ann/one.wav", talk(26, seed=1, hz=220)[0])
    save(tmp_path / "raw/ann/two.wav", talk(16, seed=2, hz=210)[0])
    return tmp_path / "raw"


@pytest.fixture
def out(raw):
    vcprep.slice(raw, raw.parent / "out", sample_rate=16000, jobs=1)
    return raw.parent / "out"

"""Converting with the other trainers' models. Their fake generator sings the pitch that it is given."""

import os
import sys
import zipfile
from pathlib import Path

import faiss
import fake_trainers
import numpy as np
import psutil
import pytest
import soundfile
from signals import phrase, save

import vcprep
from vcprep import VcprepError


def median_hz(path):
    track_hz = vcprep.track_pitch(*soundfile.read(path, dtype="float32"))[1]
    return np.median(track_hz[track_hz > 0])


@pytest.fixture
def line(tmp_path):
    return save(tmp_path / "line.wav", phrase(2))


@pytest.mark.parametrize(
    "kind",
    [
        "applio 3.6.4",
        *(pytest.param(kind, marks=pytest.mark.heavy) for kind in ("rvc", "so-vits-svc-fork", "ddsp-svc")),
    ],
)
def test_a_run_is_found_with_no_flags_and_takes_the_speakers_pitch(train, dataset, line, tmp_path, kind):
    fake_trainers.save_model(kind, (trained := train(kind)).model)
    if trained.index:
        (index := faiss.IndexFlatL2(768)).add(np.eye(3, 768, dtype=np.float32))  # fewer than are looked for
        faiss.write_index(index, trained.index)
    result = vcprep.convert(dataset, line, tmp_path / "ann.wav", speaker="ann")
    assert abs(result.files[0].semitones) > 2
    assert median_hz(tmp_path / "ann.wav") == pytest.approx(220, rel=0.08)
    assert soundfile.info(tmp_path / "ann.wav").duration == soundfile.info(line).duration
    assert not [child for child in psutil.Process().children() if "worker.py" in " ".join(child.cmdline())]
    with pytest.raises(VcprepError, match=r"no checkpoint of step 77"):
        vcprep.convert(dataset, line, tmp_path / "ann.wav", speaker="ann", checkpoint=77)


@pytest.fixture
def convert_file(home, tiny_hubert, line, tmp_path):
    fake_trainers.install("applio 3.6.4", home)

    def convert(model, source=line, **options):
        where = {"trainer_path": home, "trainer_python": sys.executable, "encoder": tiny_hubert}
        return vcprep.convert(model, source, tmp_path / "out.wav", **where | options)

    return convert


def test_a_strangers_zip_keeps_the_pitch_and_the_timing_across_joins(convert_file, tmp_path):
    with zipfile.ZipFile(tmp_path / "voice.zip", "w") as archive:
        archive.write(fake_trainers.save_model("applio", tmp_path / "m.pth"), "a folder/Cy.pth")
    long = np.concatenate([np.pad(phrase(2), (0, 8000)) for _ in range(6)])
    result = convert_file(tmp_path / "voice.zip", source := save(tmp_path / "long.wav", long))
    assert (result.speaker, result.files[0].semitones) == ("Cy", 0)
    before, after = (vcprep.track_pitch(*soundfile.read(path))[1] for path in (source, tmp_path / "out.wav"))
    assert len(before) == len(after)
    both = (before > 0) & (after > 0)
    assert both.sum() > 0.9 * (before > 0).sum()
    assert np.percentile(np.abs(12 * np.log2(after[both] / before[both])), 90) < 0.5


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_code_in_a_model_is_not_run(convert_file, tmp_path):
    model = fake_trainers.save_model("applio", tmp_path / "m.pth", info=MakesAFolder(tmp_path / "ran"))
    with pytest.raises(VcprepError, match="holds more than weights"):
        convert_file(model)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("kind", "stored", "options", "message"),
    [
        ("applio", {"version": "v1"}, {}, "version 1"),
        ("applio", {"embedder_model": "spin"}, {}, "'spin'"),
        ("applio", {"config": None}, {}, "not a voice model"),
        ("applio", {}, {"trainer": "ddsp-svc"}, "for applio or rvc, not for ddsp-svc"),
        ("applio", {}, {"checkpoint": 3}, "is no dataset"),
        ("so-vits-svc-fork", {}, {}, "needs the config.json"),
    ],
)
def test_a_model_that_cannot_be_used_is_refused_by_name(convert_file, tmp_path, kind, stored, options, message):
    with pytest.raises(VcprepError, match=message):
        convert_file(fake_trainers.save_model(kind, tmp_path / "m.pth", **stored), **options)
    assert not Path(tmp_path / "out.wav").exists()

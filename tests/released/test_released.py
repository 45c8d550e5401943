"""The files that commit b6f01d3 wrote open whole."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from signals import contents, kept_between, manifest

import vcprep
from vcprep.runtime import files
from vcprep.voice.model import sizes

HERE = Path(__file__).parent


@pytest.fixture
def first(tmp_path, monkeypatch):
    monkeypatch.setitem(sizes.SIZES, "small", sizes.Size(8, 1, 1, 0.1, 4, 0.25, False))
    shutil.unpack_archive(HERE / "first.zip", tmp_path)
    return tmp_path


def test_its_dataset_opens_whole_and_nothing_is_made_again(first):
    before, made = manifest(first / "out"), contents(first, "out/clips/**/*", "out/features/**/*")
    (record,) = map(json.loads, (first / "out/records/slices.jsonl").read_text("utf-8").splitlines())
    os.utime(first / "raw/ann/one.wav", ns=2 * (int(record["stamp"].split("/")[1]),))  # a zip rounds the time
    (first / "out/manifest.jsonl").unlink()
    assert vcprep.slice(first / "raw", first / "out").sliced_now == 0
    assert vcprep.features(first / "out", only="pitch").pitch_computed == 0
    assert vcprep.report(first / "out").clips == len(before) - 1
    assert [{key: new[key] for key in old} for old, new in zip(before, manifest(first / "out"), strict=True)] == before
    assert {name: data for name, data in contents(first, "out/*/*/*/*").items() if name in made}.items() <= made.items()


def test_its_run_goes_on_with_the_edits_in_its_config(first):
    result = vcprep.train(first / "out", encoder=first / "encoder", preset="cpu", max_steps=5)
    assert (result.resumed_from, result.steps) == (3, 5)
    assert files.read_json(first / "out/runs/builtin/summary.json")["effective_batch"] == 3


def test_its_model_still_sounds_the_same(first):
    vcprep.convert(
        first / "out", first / "in.wav", first / "now.wav", encoder=first / "encoder", device="cpu", sample_rate=44100
    )
    then, now = (soundfile.read(first / name)[0] for name in ("converted.wav", "now.wav"))
    assert np.corrcoef(now, then)[0, 1] > 0.995  # its level was then not the source's
    source_lufs = vcprep.measure_loudness(*soundfile.read(first / "in.wav"))
    assert vcprep.measure_loudness(now, 44100) == pytest.approx(source_lufs, abs=0.5)


def test_its_machine_record_is_read(first):
    assert vcprep.tune(first / "out", machine=first / "machine.json").train["batch_size"] == 3


def test_its_decision_outlives_a_renaming_and_other_cuts(first):
    (old,) = (row for row in manifest(first / "out") if not row["kept"])
    (first / "raw/ann/one.wav").rename(first / "raw/ann/renamed.wav")
    vcprep.slice(first / "raw", first / "out", max_seconds=3)
    assert kept_between(first / "out", old["start"], old["end"]) == 0 < kept_between(first / "out", 0, old["start"])


def test_its_checkpoint_converts(first):
    checkpoint = first / "out/runs/builtin/checkpoints/step-3.safetensors"
    result = vcprep.convert(checkpoint, first / "in.wav", first / "now.wav", encoder=first / "encoder", device="cpu")
    assert result.files[0].seconds == 0.5

"""A dataset of format 2, as commit 2c40df8 wrote it: with a cut, an edit, a correction, transcripts and an export."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from signals import contents, kept_between, manifest, rows, said, save, talk
from texts import texts_of

import vcprep
from vcprep.runtime import files


@pytest.fixture
def out(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("second.zip"), tmp_path)
    for record in rows(tmp_path / "out/records/slices.jsonl"):  # a zip rounds the times
        os.utime(tmp_path / "raw" / record["source"], ns=2 * (int(record["stamp"].split("/")[1]),))
    return tmp_path / "out"


@pytest.mark.parametrize("has_raw", [True, False])
def test_it_opens_whole_and_its_transcripts_leave_the_features(out, tmp_path, has_raw):
    before, texts, clips = manifest(out), texts_of(out), contents(out, "clips/**/*", "uncut/*", "[cd]*.jsonl")
    assert {origin for _, origin in texts} == {"model", "user", "subtitles"}
    if not has_raw:
        shutil.rmtree(tmp_path / "raw")
    assert vcprep.status(out).steps[0].state == "done"
    vcprep.slice(tmp_path / "raw", out, jobs=1)
    assert files.read_json(out / "dataset.json")["vcprep_format"] == 3
    shutil.rmtree(out / "features")
    vcprep.report(out, jobs=1)
    # The text beside a recording is not what the model heard in it, so it gives way.
    assert texts_of(out) == [("what was said", "model") if each[1] == "subtitles" else each for each in texts]
    columns = ("id", "digest", "start", "end", "kept", "edited_from")
    assert [[*map(row.get, columns)] for row in manifest(out)] == [[*map(row.get, columns)] for row in before]
    assert contents(out, "clips/**/*", "uncut/*", "[cd]*.jsonl") == clips


def test_its_export_is_still_its_own(out, tmp_path):
    assert "another dataset" not in said(vcprep.export, out, tmp_path / "dest", to="audiofolder", jobs=1)


def test_its_transcripts_are_read_where_they_are_if_it_is_read_only(out, tmp_path, monkeypatch):
    monkeypatch.setattr("vcprep.dataset.locks.can_be_locked", lambda root: False)
    before = contents(out, "**/*")
    vcprep.export(out, tmp_path / "new", to="audiofolder", jobs=1)
    assert "what was said" in next(tmp_path.glob("new/**/metadata.jsonl")).read_text("utf-8")
    assert contents(out, "**/*") == before


def test_its_decisions_outlive_a_recordings_growing(out, tmp_path):
    audio = soundfile.read(path := tmp_path / "raw/ann/one.flac")[0]
    save(path, np.concatenate([audio, talk(9, 8000, seed=5)[0]]), 8000, format="FLAC")
    vcprep.slice(tmp_path / "raw", out, jobs=1)
    assert kept_between(out, 1.5, 2.2, "ann/one.flac") == 0
    assert kept_between(out, 11, 20, "ann/one.flac") > 5
    assert ("My own words.", "user") in texts_of(out)

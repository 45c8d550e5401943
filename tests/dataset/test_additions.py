"""A new recording adds its own lines to the views, which must be as if they were all made anew."""

import shutil

import pytest
from signals import contents, manifest, save, talk

import vcprep
from vcprep.dataset import manifest as views
from vcprep.dataset.folder import Dataset

FILES = (*views.VIEWS, "records/slices.jsonl")


@pytest.fixture
def decided(raw):
    vcprep.slice(raw, out := raw.parent / "out", sample_rate=16000, max_seconds=4, jobs=1)
    vcprep.features(out, only="pitch")
    vcprep.exclude(out, ["ann/two.wav"])
    return out


def made_anew(raw, out):
    Dataset(out).rewrite_records()
    for name in views.VIEWS:
        (out / name).unlink()
    vcprep.slice(raw, out)
    return contents(out, *FILES)


def test_only_the_new_recordings_lines_are_made(raw, decided, monkeypatch):
    for seed, name in enumerate(("aaa/first.wav", "ann/p.wav", "zed/last.wav")):
        save(raw / name, talk(6, seed=20 + seed)[0])
    shutil.copy(raw / "ann/two.wav", raw / "ann/a copy.wav")
    (raw / "ann/broken.wav").write_bytes(b"not a sound")
    made, source_row = [], views._source_row
    monkeypatch.setattr(views, "_source_row", lambda record: made.append(record.source) or source_row(record))
    vcprep.slice(raw, decided)
    assert made == ["aaa/first.wav", "ann/a copy.wav", "ann/broken.wav", "ann/p.wav", "zed/last.wav"]
    assert contents(decided, *FILES) == made_anew(raw, decided)


@pytest.mark.parametrize("meanwhile", ["renamed", "changed", "deleted", "decided", "view edited", "view behind"])
def test_any_other_change_reaches_the_views_too(raw, decided, meanwhile):
    save(raw / "ann/p.wav", talk(6, seed=20)[0])
    before, view = manifest(decided), decided / views.VIEWS[0]
    match meanwhile:
        case "renamed":
            (raw / "ann/two.wav").rename(raw / "ann/2.wav")
        case "changed":
            save(raw / "ann/two.wav", talk(7, seed=21)[0])
        case "deleted":
            (raw / "ann/two.wav").unlink()
        case "decided":
            (decided / "decisions.jsonl").write_bytes(b"")
        case "view edited":
            view.write_bytes(view.read_bytes().replace(b'"kept": false', b'"kept": true'))
        case "view behind":  # as a command leaves it that is killed just before it ends
            (opened := Dataset(decided)).clips()[0].gain_db = 1.25
            opened.rewrite_records()
    vcprep.slice(raw, decided)
    assert manifest(decided) != before
    assert contents(decided, *FILES) == made_anew(raw, decided)

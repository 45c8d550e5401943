"""An edit of a large dataset reads only what it touches, and must leave what the usual way does."""

import random
import shutil

import pytest
from signals import contents, manifest, save, talk
from texts import hear

import vcprep
from vcprep.dataset import inspection
from vcprep.dataset.folder import Dataset
from vcprep.pipeline import quick_edits

VIEWS = ("manifest.jsonl", "sources.jsonl", "decisions.jsonl", "corrections.jsonl", "transcripts.csv")


@pytest.fixture
def reported(raw):
    shutil.copy(save(raw / "ann/three.wav", talk(12, seed=3, hz=215)[0]), raw / "ann/copy.wav")
    vcprep.slice(raw, out := raw.parent / "out", sample_rate=16000, max_seconds=4, jobs=1)
    hear(out, [f"Words of clip {'abcdefghijklmnopqrstuvwxyz'[n % 26]}." for n in range(len(manifest(out)))])
    vcprep.report(out)
    return out


def outcome(function, *arguments, **options):
    try:
        return function(*arguments, **options)
    except vcprep.VcprepError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(2))
def test_the_quick_way_and_the_usual_way_agree(reported, monkeypatch, seed):
    large, chance, quick = shutil.copytree(reported, reported.with_name("large")), random.Random(seed), 0
    for _ in range(30):
        row, other = chance.sample(manifest(reported), 2)
        items = chance.choice([[row["id"]], [row["path"], other["id"]], [row["source"]]])
        function, arguments, options = chance.choice(
            [
                *((each, [items], {}) for each in (vcprep.exclude, vcprep.include, vcprep.undo)),
                (vcprep.correct, [row["id"], chance.choice(["", '"Hello", 1/2', "Grüße"])], {}),
                (vcprep.exclude, [[row["source"]]], {"start": row["start"] + 0.6, "end": row["start"] + 1.2}),
            ]
        )
        expected, page = outcome(function, reported, *arguments, **options), (large / "report.html").stat().st_ino
        with monkeypatch.context() as patch:
            patch.setattr(quick_edits, "LARGE_MANIFEST_BYTES", 0)
            assert outcome(function, large, *arguments, **options) == expected
        quick += page == (large / "report.html").stat().st_ino and not isinstance(expected, str)
        assert contents(large, *VIEWS) == contents(reported, *VIEWS)
    assert quick >= 3


def test_it_reads_no_other_record_and_says_that_the_report_is_behind(reported, monkeypatch):
    monkeypatch.setattr(quick_edits, "LARGE_MANIFEST_BYTES", 0)
    monkeypatch.setattr(Dataset, "reread", None)  # with which the usual way begins
    assert vcprep.exclude(reported, ["ann/two.wav"]).changed == [
        row["id"] for row in manifest(reported) if row["source"] == "ann/two.wav"
    ]
    assert "null" in (reported / "records/edition.js").read_text()
    assert {step.name: step.state for step in vcprep.status(reported).steps}["report"] == "stale"


def test_adding_a_recording_does_not_make_the_next_command_read_every_clip(raw, out, monkeypatch):
    known = inspection.OutputFolder(out)
    for number in range(2000):  # as if there were so many clips
        known.note_verified(number, out.stat())
    known.save_verified()
    inspection.note_written(Dataset(out), Dataset(out).clips()[:1])
    monkeypatch.setattr(inspection, "read_whole", None)
    assert len(inspection.inspect_clips(Dataset(out)).times) == len(manifest(out))

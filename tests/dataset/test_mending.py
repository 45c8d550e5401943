"""Trimming, cutting, splitting and joining clips, as decisions about spans."""

import json
import shutil

import numpy as np
import pytest
import soundfile
from signals import RATE, cli, contents, kept_between, manifest, phrase, said, save, spans, trim
from texts import hear, phrases, subtitles, texts_of

import vcprep
from vcprep.errors import VcprepError


@pytest.fixture
def raw(tmp_path):
    """Three phrases of 3 s, at 0, 6 and 12 s. Each is a clip."""
    phrases(tmp_path / "raw")
    return tmp_path / "raw"


def clip(out, number):
    return manifest(out)[number]["id"]


def kept(out):
    return np.array([(row["start"], row["end"]) for row in manifest(out) if row["kept"]])


def mend_all(out):
    """Join the first two, and split and trim the third."""
    before = spans(out)
    vcprep.mend(out, clip(out, 2), split=1.5, end=3)
    vcprep.mend(out, clip(out, 0), join=True)
    third = before[2, 0]
    return np.array([(before[0, 0], before[1, 1]), (third, third + 1.5), (third + 1.5, third + 3)])


def test_trimming_and_cutting_out_need_no_recording_and_undo_gives_the_same_files(raw, out):
    before, (start, _) = contents(out, "clips/**/*", "manifest.jsonl"), spans(out)[1]
    shutil.rmtree(raw)
    done = cli("mend", out, clip(out, 1), "--start", "0.45", "--end", "0:03", "--cut", 1, 2, "--json")
    pieces = [(row["start"], row["end"]) for row in json.loads(done.stdout)["clips"] if row["kept"]]
    assert np.array(pieces) - start == pytest.approx(np.array([(0.45, 1), (2, 3)]))
    vcprep.undo(out)
    assert contents(out, "clips/**/*", "manifest.jsonl", "uncut/*") == before


def test_a_split_can_be_trimmed_closely_and_joined_again_without_the_recording(raw, out):
    before, (start, end) = contents(out, "clips/**/*"), spans(out)[0]
    shutil.rmtree(raw)
    first, second = vcprep.mend(out, clip(out, 0), split=1.5).clips
    vcprep.mend(out, second.id, start=0.1)
    assert kept(out)[:2] == pytest.approx(np.array([(start, start + 1.5), (start + 1.6, end)]))
    vcprep.mend(out, first.id, join=True)
    assert contents(out, "clips/**/*") == before


def test_a_join_is_the_recordings_own_sound_and_can_be_undone(raw, out):
    before, source = contents(out, "clips/**/*"), soundfile.read(raw / "a.wav")[0]
    (joined,) = vcprep.mend(out, clip(out, 0), join=True).clips
    audio = soundfile.read(out / manifest(out)[0]["path"])[0]
    assert 9 < joined.end - joined.start < 10 and len(manifest(out)) == 2
    assert np.corrcoef(audio, source[round(joined.start * RATE) :][: len(audio)])[0, 1] > 0.999
    assert vcprep.slice(raw, out, jobs=1).sliced_now == 0
    vcprep.undo(out)
    assert contents(out, "clips/**/*") == before


@pytest.mark.parametrize("change", ["settings", "renamed", "grown", "gone"])
def test_mends_outlive_what_becomes_of_the_recording_and_can_still_be_undone(raw, out, change):
    before, wanted, shift_s = spans(out), mend_all(out), 0
    assert kept(out) == pytest.approx(wanted)
    if change == "renamed":
        (raw / "a.wav").rename(raw / "b.wav")
    elif change == "grown":
        lead, shift_s = np.pad(phrase(2, seed=7), (0, 3 * RATE)), 5
        save(raw / "a.wav", np.concatenate([lead, soundfile.read(raw / "a.wav")[0]]))
    else:
        if change == "gone":
            (raw / "a.wav").unlink()
        vcprep.slice(raw, out, max_seconds=4, jobs=1)
        assert np.diff(kept(out)).max() <= 4 and kept(out)[-2:] == pytest.approx(wanted[1:])
    vcprep.slice(raw, out, max_seconds=10, lufs=-20, jobs=1)
    assert kept(out)[-3:] == pytest.approx(wanted + shift_s, abs=0.35 * (change == "grown") + 1e-6)
    assert kept(out)[-1] == pytest.approx(wanted[-1] + shift_s, abs=0.02)
    assert ("stay joined" in said(vcprep.undo, out)) == (change == "gone")
    vcprep.undo(out)
    if change != "gone":
        assert kept(out)[-3:] == pytest.approx(before + shift_s, abs=0.35 * (change == "grown") + 1e-6)
    assert kept_between(out, 14.8 + shift_s, 15 + shift_s) == pytest.approx(0.2)


def test_a_join_that_cannot_be_is_refused_with_the_reason(raw, out):
    def refused(number, words):
        before = manifest(out)
        with pytest.raises(VcprepError, match=words):
            vcprep.mend(out, clip(out, number), join=True)
        assert manifest(out) == before

    refused(2, "last clip")
    vcprep.mend(out, clip(out, 0), join=True)
    refused(0, "may have 10 .--max-seconds")
    vcprep.undo(out)
    vcprep.exclude(out, [clip(out, 1)])
    refused(0, "unbroken")
    vcprep.undo(out)
    (raw / "a.wav").unlink()
    refused(0, "gone or has changed")
    trim(out / manifest(out)[1]["path"])
    with pytest.raises(VcprepError, match="edited"):
        vcprep.mend(out, clip(out, 1), split=1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Give --start"),
        ({"join": True, "split": 1}, "alone"),
        ({"start": 62}, "own beginning"),
        ({"start": "soon"}, "not a time"),
        ({"start": 2, "end": 1}, "too little"),
        ({"cut": (2, 1)}, "two times"),
        ({"split": 0.2}, "each side"),
    ],
)
def test_times_that_cannot_be_change_nothing(out, options, words):
    with pytest.raises(VcprepError, match=words):
        vcprep.mend(out, clip(out, 0), **options)
    assert not (out / "decisions.jsonl").exists()


def test_text_and_measures_follow(raw, out):
    cues = (0, 3, "One two three four."), (6, 9, "Five six seven eight."), (12, 15, "Nine ten eleven twelve.")
    (raw / "a.srt").write_text(subtitles(*cues), "utf-8")
    vcprep.slice(raw, out, jobs=1)
    vcprep.report(out)
    vcprep.correct(out, clip(out, 2), "Nine, ten, eleven, twelve!")
    assert "text follows" in str(vcprep.mend(out, clip(out, 2), split=1.8))
    vcprep.mend(out, clip(out, 0), join=True)
    hear(out, ["one two three four five six seven eight", "nine ten", "eleven twelve"])
    assert texts_of(out) == [
        ("One two three four. Five six seven eight.", "subtitles"),
        ("Nine, ten,", "user"),
        ("eleven, twelve!", "user"),
    ]
    assert [row["pitch_median_hz"] for row in manifest(out)] == pytest.approx([130, 160, 160], rel=0.15)

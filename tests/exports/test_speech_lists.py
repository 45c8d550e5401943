"""The lists of the text-to-speech trainers."""

import csv
import re

import pytest
import soundfile
from signals import manifest
from texts import hear, read_sheet, save_sheet

import vcprep

AWKWARD = '"Go | now," she said,\nand\u2028"left the \\ room at once, "" for good.'
LOOP = "and so on " * 8


@pytest.fixture
def spoken(dataset):
    count = len(manifest(dataset))
    hear(dataset, [LOOP, *(f"This is what was said in clip number {n} of them all." for n in range(1, count))])
    vcprep.correct(dataset, manifest(dataset)[1]["id"], AWKWARD)
    return dataset


def listed(path):
    text = path.read_text("utf-8")
    plain = [line.split("|") for line in text.splitlines()]
    assert plain == list(csv.reader(text.split("\n")[:-1], delimiter="|", strict=True))
    return plain


@pytest.mark.parametrize(
    ("to", "name", "cells", "place", "rate"),
    [
        ("gpt-sovits", "train.list", 4, "{}", 32000),
        ("piper", "metadata.csv", 3, "wavs/{}", 22050),
        ("ljspeech", "metadata.csv", 3, "wavs/{}.wav", 22050),
        ("f5-tts", "metadata.csv", 2, "{}", 24000),
    ],
)
def test_n_clips_read_back_as_n_rows(spoken, tmp_path, to, name, cells, place, rate):
    result = vcprep.export(spoken, dest := tmp_path / "ready", to=to)
    rows, clips = listed(dest / name), manifest(spoken)[1:]
    assert to != "f5-tts" or rows.pop(0) == ["audio_file", "text"]
    assert result.clips == len(rows) == len(clips) and "1 clip left out: flagged doubtful-text" in result.notes
    assert rows[0][-1].startswith("\u201cGo now,\u201d she said, and \u201cleft")
    for row, clip in zip(rows, clips, strict=True):
        info = soundfile.info(dest / place.format(row[0]))
        assert (len(row), info.samplerate, info.subtype) == (cells, rate, "PCM_16")
        assert info.duration == pytest.approx(clip["duration"], abs=1e-3)


def test_the_lists_have_the_words_that_were_said(dataset, tmp_path):
    written, said = "Mr. Day paid $5 for it in 1455.", "Mister Day paid five dollars for it in fourteen fifty-five."
    hear(
        dataset, [written] * len(manifest(dataset)), in_words="Mr. Day paid five dollars for it in fourteen fifty five"
    )
    for to, cells in (("ljspeech", [written, said]), ("f5-tts", [said])):
        vcprep.export(dataset, tmp_path / to, to=to)
        assert listed(tmp_path / to / "metadata.csv")[-1][1:] == cells


def test_pipers_cache_follows_the_list_and_japanese_and_thai_have_their_own_phonemes(spoken, tmp_path):
    def options():
        command = vcprep.export(spoken, tmp_path / "ready", to="piper").command
        return dict(zip(command[4::2], command[5::2], strict=True))

    first = options()
    assert options() == first and "--data.phoneme_type" not in first
    vcprep.exclude(spoken, [manifest(spoken)[1]["id"]])
    assert options()["--data.cache_dir"] != first["--data.cache_dir"]
    hear(spoken, ["今日は朝から晴れていて、とても暖かい一日でした。"] * len(manifest(spoken)), "ja")
    assert options()["--data.phoneme_type"] == "japanese"
    hear(spoken, ["วันนี้อากาศดีมากและเราจะไปเดินเล่นที่สวนด้วยกัน"] * len(manifest(spoken)), "th")
    assert options()["--data.phoneme_type"] == "thai"


def test_f5_warms_up_for_a_tenth_of_its_run(spoken, tmp_path):
    assert 34.2 < vcprep.export(spoken, tmp_path / "ready", to="f5-tts").seconds < 68  # two batches, for 100 epochs
    assert re.search(r"--num_warmup_updates\W+20\b", (tmp_path / "ready/HOW-TO-TRAIN.txt").read_text("utf-8"))


def test_each_speaker_gets_a_reference_with_its_words(spoken, tmp_path):
    vcprep.export(spoken, dest := tmp_path / "ready", to="gpt-sovits")
    for speaker in ("ann", "bob"):
        sound, text = (dest / f"reference/{speaker}{suffix}" for suffix in (".wav", ".txt"))
        (row,) = (row for row in listed(dest / "train.list") if (dest / row[0]).read_bytes() == sound.read_bytes())
        assert row[1:] == [speaker, "en", text.read_text("utf-8").strip()] and 3 <= soundfile.info(sound).duration <= 10


@pytest.mark.parametrize("how", ["flag", "name", "sheet"])
def test_doubtful_text_goes_in_once_it_is_accepted(spoken, tmp_path, how):
    if how == "sheet":
        save_sheet(spoken, [read_sheet(spoken)[0] | {"accept": "x"}])
    else:
        vcprep.include(spoken, [manifest(spoken)[0]["id"]] * (how == "name"), flags=["doubtful-text"] * (how == "flag"))
    vcprep.export(spoken, tmp_path / "ready", to="piper")
    assert listed(tmp_path / "ready/metadata.csv")[0][-1] == LOOP.strip()


def test_exporting_again_drops_what_was_excluded_and_loses_no_edit(spoken, tmp_path):
    vcprep.export(spoken, dest := tmp_path / "ready", to="piper")
    gone, edited = (dest / f"wavs/{row['id']}.wav" for row in manifest(spoken)[1:3])
    sound = edited.read_bytes()
    edited.write_bytes(sound[:-2000])
    (dest / "wavs/mine.wav").write_bytes(b"mine")
    vcprep.exclude(spoken, [gone.stem])
    vcprep.export(spoken, dest, to="piper")
    assert not gone.exists() and edited.read_bytes() == sound and (dest / "wavs/mine.wav").exists()
    assert (dest / "set-aside/wavs" / edited.name).read_bytes() == sound[:-2000]


def test_libraries_get_the_text_and_doubt_of_it_excludes_no_sound(spoken, tmp_path):
    import lhotse

    vcprep.include(spoken, flags=["noisy", "other-speaker", "narrowband"])
    vcprep.export(spoken, tmp_path / "cuts", to="lhotse", exclude_flagged=True)
    first = next(iter(lhotse.load_manifest(tmp_path / "cuts/cuts.jsonl.gz"))).supervisions[0]
    assert (first.text, first.language, first.custom["flags"]) == (LOOP.strip(), "en", ["doubtful-text"])

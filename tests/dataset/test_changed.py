"""A recording changes, and what the user said of its unchanged sound stays."""

import numpy as np
import pytest
from signals import RATE, encode, kept_between, manifest, said, save, talk, trim

import vcprep

FIRST, MORE = talk(40, seed=3)[0], talk(30, seed=4)[0]
WRITERS = {
    "wav": save,
    "mp3": lambda path, audio: encode(path, audio, RATE, "mp3", "libmp3lame", bit_rate=48000),
    "ogg": lambda path, audio: encode(path, audio, RATE, "ogg", "libopus", bit_rate=32000),
}


def judged(tmp_path, kind="wav", name="take"):
    """(raw, out, the excluded rows, the corrected one). The last clip is among the first."""
    raw, out = tmp_path / "raw", tmp_path / "out"
    WRITERS[kind](raw / f"{name}.{kind}", FIRST)
    vcprep.slice(raw, out, sample_rate=RATE, jobs=1)
    rows = manifest(out)
    vcprep.exclude(out, [rows[1]["id"], rows[-1]["id"]])
    vcprep.correct(out, rows[2]["id"], "My words.")
    return raw, out, [rows[1], rows[-1]], rows[2]


def assert_carried(out, excluded, corrected, shift_s=0):
    for row in excluded:
        assert kept_between(out, row["start"] + shift_s, row["end"] + shift_s) < 0.05
    assert kept_between(out, corrected["start"] + shift_s, corrected["end"] + shift_s) > 0.9 * corrected["duration"]
    (own,) = (row for row in manifest(out) if row.get("text"))
    assert (own["text"], own["start"]) == ("My words.", pytest.approx(corrected["start"] + shift_s, abs=0.35))


@pytest.mark.parametrize("kind", WRITERS)
def test_one_that_has_grown_keeps_them_and_its_new_sound_is_kept(tmp_path, kind):
    raw, out, excluded, corrected = judged(tmp_path, kind)
    WRITERS[kind](raw / f"take.{kind}", np.concatenate([FIRST, MORE]))
    assert "no longer apply" not in said(vcprep.slice, raw, out, jobs=1)
    assert_carried(out, excluded, corrected)
    assert kept_between(out, 40, 70) > 26


@pytest.mark.parametrize("shift_s", [7.3217, -0.2])
def test_they_move_with_the_sound(tmp_path, shift_s):
    raw, out, excluded, corrected = judged(tmp_path)
    intro = np.pad(MORE[: round(max(0, shift_s - 3) * RATE)], (0, 3 * RATE * (shift_s > 0)))
    save(raw / "take.wav", 0.5 * np.concatenate([intro, FIRST[round(max(0, -shift_s) * RATE) :]]))
    vcprep.slice(raw, out, jobs=1)
    assert_carried(out, excluded, corrected, shift_s)


def test_a_corrected_or_edited_clip_keeps_its_cuts_though_the_new_sound_would_move_them(tmp_path):
    raw, out, first = tmp_path / "raw", tmp_path / "out", FIRST[: round(talk(40, seed=3)[1][3][1] * RATE)]
    save(raw / "take.wav", first)
    vcprep.slice(raw, out, sample_rate=RATE, jobs=1)
    rows = manifest(out)
    vcprep.correct(out, rows[-1]["id"], "My words.")
    edited = trim(out / rows[0]["path"])
    save(raw / "take.wav", FIRST)
    vcprep.slice(raw, fresh := tmp_path / "fresh", sample_rate=RATE, jobs=1)
    assert rows[-1]["end"] not in {row["end"] for row in manifest(fresh)}
    for options in ({}, {"speaker": "ann"}):
        vcprep.slice(raw, out, jobs=1, **options)
        assert_carried(out, [], rows[-1])
        assert (out / manifest(out)[0]["path"]).read_bytes() == edited
    assert all(kept_between(out, *span) > span[1] - span[0] - 0.05 for span in talk(40, seed=3)[1])
    assert vcprep.slice(raw, out, jobs=1).sliced_now == 0


def test_one_packed_to_free_the_disk_takes_the_old_ones_place(tmp_path):
    raw, out, excluded, corrected = judged(tmp_path)
    (raw / "take.wav").unlink()
    WRITERS["mp3"](raw / "take.mp3", FIRST)
    vcprep.slice(raw, out, jobs=1)
    assert {row["source"] for row in manifest(out)} == {"take.mp3"}
    assert_carried(out, excluded, corrected)


def test_a_tail_cut_off_takes_only_its_own_decision_and_says_so(tmp_path):
    raw, out, excluded, corrected = judged(tmp_path)
    save(raw / "take.wav", FIRST[: round((excluded[1]["start"] + 1.2) * RATE)])
    assert "1 decision (from" in said(vcprep.slice, raw, out, jobs=1)
    assert_carried(out, excluded, corrected)


def test_where_the_sound_is_other_they_lapse_with_a_word_and_return_with_it(tmp_path):
    raw, out, excluded, corrected = judged(tmp_path)
    first, stop = (round(corrected[edge] * RATE) for edge in ("start", "end"))
    save(raw / "take.wav", np.concatenate([FIRST[:first], MORE[: stop - first], FIRST[stop:]]))
    assert "1 corrected text" in said(vcprep.slice, raw, out, jobs=1)
    assert not any(row.get("text") for row in manifest(out))
    assert all(kept_between(out, row["start"], row["end"]) == 0 for row in excluded)
    save(raw / "take.wav", FIRST)
    vcprep.slice(raw, out, jobs=1)
    assert_carried(out, excluded, corrected)


def test_one_that_was_excluded_as_a_whole_stays_out_as_it_grows(tmp_path):
    raw, out, _, _ = judged(tmp_path)
    vcprep.exclude(out, ["take.wav"])
    save(raw / "take.wav", np.concatenate([FIRST, MORE]))
    assert vcprep.slice(raw, out, jobs=1).clips == 0


def test_a_tables_rows_keep_theirs(tmp_path):
    save(tmp_path / "raw/take.wav", FIRST)
    (table := tmp_path / "raw/list.csv").write_text("path,start,end\ntake.wav,0,8\ntake.wav,4,12\n", "utf-8")
    vcprep.slice(table, out := tmp_path / "out", sample_rate=RATE, jobs=1)
    vcprep.exclude(out, [manifest(out)[1]["id"]])
    save(tmp_path / "raw/take.wav", np.concatenate([FIRST, MORE]))
    assert vcprep.slice(table, out, jobs=1).sliced_now == 2
    assert [row["kept"] for row in manifest(out)] == [True, False]

"""A decision is about a span of a recording, whatever becomes of its clips and its name."""

import json
import shutil

import numpy as np
import pytest
import soundfile
from signals import cli, contents, kept_between, manifest, said, save, talk

import vcprep
from vcprep.errors import VcprepError


def exclude_second_clip(out):
    row = manifest(out)[1]
    vcprep.exclude(out, [row["id"]])
    return row["start"], row["end"]


def test_an_exclusion_outlives_other_cuts_and_takes_nothing_else_along(raw, out):
    start, end = exclude_second_clip(out)
    vcprep.slice(raw, out, max_seconds=4, jobs=1)
    assert kept_between(out, start, end, "ann/one.wav") == 0
    for first, last in talk(26, seed=1, hz=220)[1]:
        if last < start or first > end:
            assert kept_between(out, first, last, "ann/one.wav") == pytest.approx(last - first, abs=0.05)


@pytest.mark.parametrize("new_name", ["ann/renamed.wav", "bob/deep/one.wav", "ann/one.flac"])
def test_it_follows_a_recording_that_is_renamed_moved_or_packed(raw, out, new_name):
    span, audio = exclude_second_clip(out), soundfile.read(raw / "ann/one.wav", dtype="int16")[0]
    (raw / "ann/one.wav").unlink()
    save(raw / new_name, audio, format=new_name.rpartition(".")[2].upper())
    vcprep.slice(raw, out, jobs=1)
    assert [(row["source"], row["start"], row["end"]) for row in manifest(out) if not row["kept"]] == [
        (new_name, *span)
    ]


def test_another_recording_under_the_old_name_does_not_get_it(raw, out):
    exclude_second_clip(out)
    save(raw / "ann/one.wav", talk(26, seed=9)[0])
    assert "no longer apply" in said(vcprep.slice, raw, out, jobs=1)
    assert all(row["kept"] for row in manifest(out))


def test_an_excluded_clip_that_is_deleted_and_made_again_stays_out(raw, out):
    span = exclude_second_clip(out)
    (out / manifest(out)[1]["path"]).unlink()
    vcprep.slice(raw, out, rebuild_missing=True, jobs=1)
    assert (out / manifest(out)[1]["path"]).exists()
    assert kept_between(out, *span, "ann/one.wav") == 0


def test_a_span_is_cut_out_without_raw_and_including_it_gives_the_same_clips_back(raw, out):
    before, row = contents(out, "clips/**/*"), manifest(out)[0]
    shutil.rmtree(raw)
    assert cli("exclude", out, "ann/one.wav", "--from", "0:02", "--to", "3.5").returncode == 0
    assert kept_between(out, 2, 3.5, "ann/one.wav") == 0
    assert kept_between(out, 0, row["end"], "ann/one.wav") == pytest.approx(row["duration"] - 1.5, abs=0.01)
    vcprep.include(out, ["ann/one.wav"], start=2, end=3.5)
    assert contents(out, "clips/**/*", "uncut/*") == before


@pytest.mark.parametrize(
    ("start", "end", "words"), [("5", "3", "after"), ("x", "3", "a time"), ("9:00", None, "only 26")]
)
def test_times_that_cannot_be_change_nothing(out, start, end, words):
    with pytest.raises(VcprepError, match=words):
        vcprep.exclude(out, ["ann/one.wav"], start=start, end=end)
    assert not (out / "decisions.jsonl").exists()


def test_a_file_of_the_same_name_elsewhere_is_not_the_recording(raw, out, tmp_path):
    other = save(tmp_path / "elsewhere/ann/one.wav", talk(5, seed=7)[0])
    with pytest.raises(VcprepError, match="no clip or recording"):
        vcprep.exclude(out, [other])
    assert vcprep.exclude(out, [raw / "ann/one.wav"]).changed


def test_a_listed_name_may_begin_like_a_comment(raw, out, tmp_path):
    save(raw / "#1 hit.wav", talk(6, seed=5)[0])
    vcprep.slice(raw, out, jobs=1)
    (listed := tmp_path / "list.txt").write_text("# my list\n#1 hit.wav\n", "utf-8")
    vcprep.exclude(out, [listed])
    assert {row["source"] for row in manifest(out) if not row["kept"]} == {"#1 hit.wav"}


def test_excluding_duplicates_keeps_a_copy_when_the_better_one_is_out(raw, out):
    shutil.copy(raw / "ann/two.wav", raw / "ann/two again.wav")
    vcprep.slice(raw, out, jobs=1)
    vcprep.exclude(out, ["ann/two.wav"])
    vcprep.exclude(out, flags=["duplicate"])
    assert {row["source"] for row in manifest(out) if row["kept"]} == {"ann/one.wav", "ann/two again.wav"}


def test_a_decision_typed_by_hand_is_read_as_meant(out):
    lines = [json.dumps({"id": manifest(out)[0]["id"], "kept": "false", "mood": 1}), "{}"]
    (out / "decisions.jsonl").write_text("\n".join(lines), "utf-8")
    assert "not a decision" in said(vcprep.exclude, out, ["ann/two.wav"])
    assert [row["kept"] for row in manifest(out)][:2] == [False, True]


def test_undo_restores_what_was_there_before_and_stores_nothing(raw, out):
    vcprep.slice(raw, out, min_seconds=7, jobs=1)
    before, ids = manifest(out), [row["id"] for row in manifest(out) if not row["kept"]]
    assert len(ids) > 1
    vcprep.include(out, ids)
    vcprep.exclude(out, ids[:2])
    assert vcprep.undo(out, ids[:1]).changed == ids[:1]
    assert cli("undo", out).returncode == 0
    assert all(row["kept"] for row in manifest(out))
    vcprep.undo(out, ids)
    assert manifest(out) == before
    with pytest.raises(VcprepError, match="nothing to undo"):
        vcprep.undo(out)
    vcprep.slice(raw, out, min_seconds="off", jobs=1)
    assert all(row["kept"] for row in manifest(out))


def test_undo_uncovers_the_earlier_decision_after_the_recording_has_grown(raw, out):
    span = exclude_second_clip(out)
    step = vcprep.include(out, ["ann/one.wav"]).step
    vcprep.exclude(out, ["ann/two.wav"])
    save(raw / "ann/one.wav", np.concatenate([talk(26, seed=1, hz=220)[0], talk(8, seed=5)[0]]))
    vcprep.slice(raw, out, jobs=1)
    vcprep.undo(out, step=step)
    assert kept_between(out, *span, "ann/one.wav") == kept_between(out, 0, 16, "ann/two.wav") == 0
    assert kept_between(out, 26, 34, "ann/one.wav") > 4

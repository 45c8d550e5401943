"""Clips that the user edits are theirs, damage is mended or named, and records are not simply believed."""

import shutil
from unittest.mock import Mock

import pytest
import soundfile
from signals import contents, holds, link, manifest, rows, said, save, talk, tone, trim, zero

import vcprep
from vcprep.dataset.folder import Dataset
from vcprep.dataset.inspection import note_written
from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.stages.quality.records import quality_set


def rewrite_first_record(out, change):
    first, *rest = rows(path := out / "records/slices.jsonl")
    change(first)
    path.write_bytes(b"".join(map(files.json_line, [first, *rest])))


def test_an_edited_clip_is_measured_again_and_outlives_slicing(raw, out):
    row = manifest(out)[0]
    edited = trim(out / row["path"])
    assert "your edit" in said(vcprep.slice, raw, out, jobs=1)
    assert manifest(out)[0]["duration"] == pytest.approx(0.75 * row["duration"], abs=0.001)
    assert "no longer fit" in said(vcprep.slice, raw, out, max_seconds=4, jobs=1)
    assert holds(out / "edited", edited)
    vcprep.slice(raw, out, max_seconds=10, jobs=1)
    assert (out / row["path"]).read_bytes() == edited


def test_an_edit_of_the_same_size_gets_new_features(out):
    vcprep.features(out, only="pitch", jobs=1)
    path = out / manifest(out)[0]["path"]
    save(path, tone(330, soundfile.info(path).duration, harmonics=5))
    assert vcprep.features(out, only="pitch", jobs=1).pitch_computed == 1
    assert manifest(out)[0]["pitch_median_hz"] == pytest.approx(330, rel=0.02)


def test_a_zeroed_clip_is_made_again_or_else_named(raw, out):
    before, path = contents(out), out / manifest(out)[1]["path"]
    zero(path)
    vcprep.features(out, only="pitch", jobs=1)
    assert contents(out, "clips/**/*").items() <= before.items()
    zero(path)
    shutil.rmtree(raw)
    with pytest.raises(VcprepError, match=path.name):
        vcprep.report(out)


def test_damage_that_leaves_no_trace_in_a_files_times_is_mended_by_the_next_command(raw, out):
    before, clip = contents(out, "clips/**/*"), Dataset(out).clips()[1]
    zero(out / clip.path)
    note_written(Dataset(out), [clip])
    with pytest.raises(VcprepError, match="Run the same command again"):
        vcprep.features(out, only="pitch", jobs=1)
    vcprep.features(out, only="pitch", jobs=1)
    assert contents(out, "clips/**/*") == before


@pytest.mark.parametrize("pattern", ["features/pitch*/*/*.npy", "features/quality*/*/*.voice", "records/flags.jsonl"])
def test_what_was_measured_is_made_again_when_damaged(dataset, pattern):
    vcprep.report(dataset)
    before = contents(dataset, pattern, "manifest.jsonl")
    zero(min(dataset.glob(pattern)))
    vcprep.report(dataset, jobs=1)
    assert contents(dataset, pattern, "manifest.jsonl") == before


def test_a_copied_dataset_is_not_measured_again(dataset):
    assert quality_set(dataset).missing(Dataset(dataset).clips()) == []


def test_a_rerun_reads_no_clip(raw, out, monkeypatch):
    monkeypatch.setattr("vcprep.dataset.inspection.read_whole", Mock(side_effect=AssertionError))
    assert vcprep.slice(raw, out).sliced_now == 0


@pytest.mark.parametrize("line", [b"{}", b'{"key": "ann/one.w', b"[1]"])
def test_a_damaged_record_is_made_again_or_else_named(raw, out, tmp_path, line):
    before, journal = contents(out), out / "records/slices.jsonl"
    journal.write_bytes(b"\n".join([line, *journal.read_bytes().split(b"\n")[1:]]))
    copy = shutil.copytree(out, tmp_path / "copy")
    with pytest.raises(VcprepError, match="Line 1"):
        vcprep.report(copy)
    assert contents(copy) == before
    vcprep.slice(raw, out, jobs=1)
    assert contents(out) == before


@pytest.mark.parametrize(("key", "value"), [("path", "../mine.wav"), ("digest", "../../../../mine")])
def test_a_record_cannot_lead_outside(raw, out, tmp_path, key, value):
    mine = save(tmp_path / "mine.wav", talk(3)[0]).read_bytes()
    rewrite_first_record(out, lambda record: record["clips"][0].update({key: value}))
    stranger = shutil.copytree(out, tmp_path / "stranger")
    with pytest.raises(VcprepError, match="damaged"):
        vcprep.export(stranger, tmp_path / "dest", to="audiofolder")
    vcprep.slice(raw, stranger, max_seconds=4, jobs=1)
    assert (tmp_path / "mine.wav").read_bytes() == mine


def test_a_strangers_dataset_cannot_have_a_folder_read(out, tmp_path):
    save(tmp_path / "private/diary.wav", talk(5)[0])
    files.write_json(out / "records/origin.json", {"raw": str(tmp_path / "private"), "finished": False})
    with pytest.raises(VcprepError, match="interrupted"):
        vcprep.report(out)
    assert "diary" not in (out / "records/slices.jsonl").read_text("utf-8")


def test_an_edited_rate_is_not_believed(out):
    stored = files.read_json(out / "dataset.json")
    files.write_json(out / "dataset.json", stored | {"settings": stored["settings"] | {"sample_rate": 48000}})
    with pytest.raises(VcprepError, match="16000 Hz"):
        vcprep.report(out)


def test_features_behind_a_link_are_never_pruned(raw, out, _sliced, tmp_path):
    dataset = shutil.copytree(_sliced, tmp_path / "other")
    before = contents(dataset, "features/*/*/*")
    link(out / "features", dataset / "features")
    vcprep.features(out, only="pitch", jobs=1)
    vcprep.slice(raw, out, max_seconds=4, jobs=1)
    vcprep.tidy(out)
    assert before.items() <= contents(dataset, "features/*/*/*").items()


def test_an_edited_manifest_is_kept(out):
    (out / "manifest.jsonl").write_bytes(b"my notes")
    vcprep.exclude(out, ["ann/two.wav"])
    assert (out / "manifest (earlier).jsonl").read_bytes() == b"my notes"


def test_saving_the_machine_keeps_what_had_that_name(tmp_path):
    (target := tmp_path / "notes.json").write_bytes(b"my notes")
    vcprep.doctor(save_machine=target)
    vcprep.doctor(save_machine=target)
    assert contents(tmp_path, "notes (*") == {"notes (earlier).json": b"my notes"}

"""What protects work lies with the work, and so does every line that the user wrote."""

import json
import os
import shutil

import pytest
import soundfile
from signals import contents, manifest, said, save

import vcprep
from vcprep.dataset.folder import Dataset
from vcprep.dataset.identity import identity


@pytest.fixture(autouse=True)
def forget(tmp_path, monkeypatch):
    monkeypatch.setenv("VCPREP_CACHE", str(tmp_path / "cache"))
    return lambda: shutil.rmtree(tmp_path / "cache", ignore_errors=True)


def test_a_copy_does_not_take_over_an_export_and_a_moved_dataset_keeps_it(out, tmp_path, forget):
    vcprep.export(out, dest := tmp_path / "dest", to="audiofolder", jobs=1)
    copy, moved = shutil.copytree(out, tmp_path / "copy"), out.rename(tmp_path / "moved")
    again = shutil.copytree(moved, tmp_path / "again")
    forget()
    vcprep.exclude(moved, ["ann/two.wav"])
    assert "another dataset" not in said(vcprep.export, moved, dest, to="audiofolder", jobs=1)
    vcprep.exclude(copy, ["ann/one.wav"])  # its original is not where it was
    assert "another dataset" in said(vcprep.export, copy, dest, to="audiofolder", jobs=1)
    vcprep.exclude(again, ["ann/two.wav"])
    assert len({identity(Dataset(each)) for each in (moved, copy, again)}) == 3


def test_a_copy_beside_its_original_is_another_dataset(out, tmp_path, forget):
    own = identity(Dataset(out))
    forget()
    assert identity(Dataset(shutil.copytree(out, tmp_path / "copy"))) != own == identity(Dataset(out))


@pytest.mark.parametrize("has_changed", [False, True])
def test_on_another_machine_it_is_the_same_only_with_the_same_clips(out, tmp_path, monkeypatch, forget, has_changed):
    own = identity(Dataset(out))
    vcprep.exclude(out, [manifest(out)[0]["id"]])
    there = shutil.copytree(out, tmp_path / "there")
    shutil.rmtree(out)
    forget()
    monkeypatch.setattr("socket.gethostname", lambda: "another")
    if has_changed:
        vcprep.exclude(there, ["ann/two.wav"])
    assert (identity(Dataset(there)) != own) == has_changed


@pytest.mark.parametrize("how", ["bits flipped", "blocks zeroed in copying"])
def test_damage_is_not_taken_for_an_edit(raw, out, tmp_path, forget, how):
    before, copy = contents(out, "clips/**/*"), shutil.copytree(out, tmp_path / "copy")
    data, status = bytearray((path := copy / manifest(out)[0]["path"]).read_bytes()), path.stat()
    data[8192:16384] = bytes(8192) if "zeroed" in how else bytes(byte ^ 0x55 for byte in data[8192:16384])
    path.write_bytes(data)
    if "flipped" in how:
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    forget()
    assert "damaged" in said(vcprep.slice, raw, copy, jobs=1)
    assert contents(copy, "clips/**/*") == before


def test_a_cough_silenced_in_an_editor_is_an_edit(raw, out, forget):
    audio, rate = soundfile.read(path := out / manifest(out)[0]["path"], dtype="int16")
    audio[rate : 2 * rate] = 0
    edited = save(path, audio, rate).read_bytes()
    forget()
    assert "your edit" in said(vcprep.slice, raw, out, jobs=1)
    assert path.read_bytes() == edited


def test_raw_is_still_known(raw, out, forget):
    forget()
    shutil.copy(raw / "ann/one.wav", raw / "ann/new.wav")
    assert vcprep.status(out).steps[0].state == "stale"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "line", ['{"source": "ann/one.wav", "text": "No "quotes"}', "[" * 9999, '{"start": 1}', "typed in a hurry"], ids=len
)
def test_a_line_that_is_no_correction_is_named_and_kept(out, encoding, line):
    first, second = manifest(out)[:2]
    vcprep.correct(out, first["id"], "Déjà vu.")
    path = out / "corrections.jsonl"
    path.write_text(path.read_text("utf-8") + f"\n{line}\n", encoding, newline="\r\n")
    assert f"Line 3 of {path} is not a correction" in said(vcprep.status, out)
    assert "Line 3" in said(vcprep.correct, out, second["id"], "More.")
    assert path.read_text("utf-8").splitlines()[2] == line
    assert [row.get("text") for row in manifest(out)[:2]] == ["Déjà vu.", "More."]


@pytest.mark.parametrize("name", ["corrections.jsonl", "decisions.jsonl"])
def test_a_typed_line_about_no_recording_is_named(out, name):
    line = {"source": "ann/won.wav", "start": 1, "end": 2, "text": "Hm.", "kept": False}
    (out / name).write_text(json.dumps(line), "utf-8")
    assert "names no clip or recording" in said(vcprep.status, out)


def test_a_damaged_record_of_subtitles_is_kept(raw, out):
    (raw / "ann/one.txt").write_text("Some words.", "utf-8")
    vcprep.slice(raw, out, jobs=1)
    damaged = (path := out / "records/captions.jsonl").read_bytes()[:-9]
    path.write_bytes(damaged)
    shutil.rmtree(raw)
    assert "Line 1" in said(vcprep.slice, raw, out, jobs=1)
    assert list(contents(out, "set-aside/**/*").values()) == [damaged]

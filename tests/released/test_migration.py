"""The steps that bring a dataset of format 1 or 2 to the present one."""

import shutil
from pathlib import Path

import pytest
from signals import contents

import vcprep
from vcprep.dataset.folder import FORMAT, Dataset
from vcprep.dataset.identity import identity
from vcprep.dataset.migration import migrate, rename_encoder_features
from vcprep.runtime import files


def unpack(name, folder):
    shutil.unpack_archive(Path(__file__).with_name(f"{name}.zip"), folder)
    return folder / "out"


@pytest.mark.parametrize("name", ["first", "second"])
def test_it_loses_no_file_and_a_second_run_changes_nothing(tmp_path, name):
    before = contents(out := unpack(name, tmp_path), "**/*")
    migrate(Dataset(out))
    after = contents(out, "**/*")
    assert files.read_json(out / "dataset.json")["vcprep_format"] == FORMAT
    changed = {path for path, data in before.items() if after.get(path.replace("features/w", "transcripts/w")) != data}
    assert changed <= {"dataset.json", "records/identity.json"}
    migrate(Dataset(out))
    assert contents(out, "**/*") == after


def test_one_that_was_killed_is_finished(tmp_path, monkeypatch):
    out = unpack("second", tmp_path)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("vcprep.dataset.migration._move_transcripts", lambda root: 1 / 0)
        migrate(Dataset(out))
    migrate(Dataset(out))
    assert list(out.glob("transcripts/words-*/index.jsonl")) and not list(out.glob("features/words-*"))


@pytest.mark.parametrize("name", ["first", "second"])
def test_status_does_not_migrate(tmp_path, name):
    before = contents(out := unpack(name, tmp_path), "**/[!.]*")
    vcprep.status(out)
    assert contents(out, "**/[!.]*") == before


def test_format_2_keeps_its_identity_and_a_later_copy_gets_its_own(tmp_path):
    stored = files.read_json((out := unpack("second", tmp_path)) / "records/identity.json")["id"]
    migrate(Dataset(out))
    assert identity(Dataset(shutil.copytree(out, tmp_path / "copy"))) != stored == identity(Dataset(out))


def test_format_1s_features_go_only_to_the_encoder_that_made_them(tmp_path):
    dataset = Dataset(out := unpack("first", tmp_path))
    rename_encoder_features(dataset, "another", "whisper8-4stx7qxb", "new")
    assert not list(out.glob("features/*-new-1"))
    rename_encoder_features(dataset, dataset.choices.encoder, "whisper8-4stx7qxb", "new")
    assert {path.name for path in out.glob("features/*-new-1")} == {"content-new-1", "disguise1-new-1"}

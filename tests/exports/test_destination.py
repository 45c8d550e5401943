"""An export shares its folder with the user's files and with other datasets' exports."""

import shutil

import numpy as np
import pytest
import soundfile
from signals import contents, manifest, phrase, save, talk, trim, zero

import vcprep
from vcprep.runtime import files

SOVITS = "so-vits-svc-fork"


@pytest.fixture
def namesake(tmp_path):
    """Another dataset that is also called "out", with the same speakers and file names."""
    save(tmp_path / "other/raw/ann/one.wav", talk(20, seed=5)[0])
    save(tmp_path / "other/raw/bob/two.wav", talk(12, seed=6)[0])
    vcprep.slice(tmp_path / "other/raw", tmp_path / "other/out", jobs=1)
    return tmp_path / "other/out"


def test_a_projects_own_config_and_lists_are_kept(export, tmp_path):
    theirs = {"configs/44k/config.json": b"{}", "filelists/44k/train.txt": b"a.wav"}
    for name, data in theirs.items():
        files.write_bytes(tmp_path / "dest" / name, data)
    export(SOVITS)
    export(SOVITS, batch_size=1)
    assert sorted(contents(tmp_path / "dest", "**/*earlier*").values()) == sorted(theirs.values())


@pytest.mark.parametrize("to", [SOVITS, "ddsp-svc", "audiofolder", "lhotse"])
def test_a_second_dataset_moves_the_first_ones_export_aside_whole(export, namesake, tmp_path, to):
    export(to)
    if to == SOVITS:
        files.write_bytes(tmp_path / "dest/logs/44k/G_800.pth", b"weights")
    first = contents(tmp_path / "dest", "**/[!.]*")
    export(to, of=namesake)
    (aside,) = tmp_path.glob("dest/*set-aside/export of out")
    assert contents(aside, "**/[!.]*") == first
    assert not any((tmp_path / "dest" / name).exists() for name in first if name.endswith((".wav", ".pth")))


@pytest.mark.parametrize("to", ["rvc", "applio"])
def test_namesakes_get_their_own_models_and_keep_them_when_moved(export, dataset, namesake, tmp_path, to):
    export(to, batch_size=1)
    first = contents(tmp_path / "dest", "logs/out/**/*")
    assert "out-2" in export(to, of=namesake, batch_size=1).command
    assert "out" in export(to, of=shutil.move(dataset, tmp_path / "other/raw/out"), batch_size=1).command
    assert contents(tmp_path / "dest", "logs/out/**/*") == first
    export(to, of=namesake, name="out", batch_size=1)
    assert list(contents(tmp_path / "dest", "logs/out (earlier)/**/*").values()) == list(first.values())


@pytest.mark.parametrize("to", [SOVITS, "audiofolder"])
def test_changed_audio_is_made_again_and_an_edit_is_kept(export, tmp_path, to):
    export(to)
    before = contents(dest := tmp_path / "dest", "**/*.wav")
    zero(dest / min(before))
    edited = trim(dest / max(before))
    export(to)
    assert contents(dest, "[td]*/**/*.wav") == before
    assert list(contents(dest, "*set-aside/**/*").values()) == [edited]


def test_what_a_killed_export_left_does_not_block_the_next(export, tmp_path):
    files.write_bytes(tmp_path / "dest/.0-1-2.vctmp", b"")
    export("audiofolder")
    (tmp_path / "dest/.vcprep-export").write_bytes(b"")
    assert export("audiofolder").clips
    assert not list(tmp_path.glob("dest/**/*.vctmp")) + list(tmp_path.glob("dest/*set-aside"))


def test_an_edited_clip_is_exported_at_the_rate_of_the_rest(export, dataset, tmp_path):
    save(dataset / manifest(dataset)[0]["path"], np.stack([phrase(2, 48000)] * 2, 1), 48000, subtype="FLOAT")
    export("lhotse")
    assert {(i.samplerate, i.channels) for i in map(soundfile.info, tmp_path.glob("dest/audio/*/*"))} == {(44100, 1)}


@pytest.mark.parametrize("to", [SOVITS, "audiofolder"])
def test_a_read_only_dataset_is_exported_and_not_touched(export, dataset, monkeypatch, to):
    monkeypatch.setattr("vcprep.dataset.locks.can_be_locked", lambda root: False)
    shutil.rmtree(dataset / "features")
    before = contents(dataset, "**/*")
    assert export(to).clips >= len(manifest(dataset))
    assert contents(dataset, "**/*") == before

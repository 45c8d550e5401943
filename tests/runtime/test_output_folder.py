"""vcprep destroys only what it wrote and finds unchanged."""

import zlib

import pytest
from signals import contents

from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.output_folder import OutputFolder


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def opened(tmp_path, warnings):
    return lambda: OutputFolder(tmp_path / "out", warnings.append, tmp_path / "written.json")


def test_its_own_file_is_replaced_and_a_changed_one_is_renamed(opened, warnings):
    opened().write_text(file := opened().path / "a.txt", "first")
    opened().write_text(file, "second")
    assert opened().is_unchanged(file) and not warnings
    file.write_bytes(b"edited")
    opened().remove(file)
    opened().write_text(file, "third")
    assert contents(file.parent, "*") == {"a.txt": b"third", "a (earlier).txt": b"edited"} and len(warnings) == 1


def test_tidy_keeps_edits_and_other_peoples_files(opened, warnings):
    output, sound = opened(), b"x" * 100
    given = {"same": sound, "edited": b"y" * 100, "zeroed": bytes(100), "theirs": b"z", ".0-1-2.vctmp": b""}
    for name, data in given.items():
        files.write_bytes(output.path / "wavs" / name, data)

    def is_unchanged(name):
        return None if name == "wavs/theirs" else output.has_checksum(output.path / name, zlib.crc32(sound))

    assert output.tidy(["wavs"], is_unchanged) == {"wavs/same"}
    assert set(contents(output.path, "**/*")) == {"wavs/same", "wavs/theirs", "set-aside/wavs/edited"}
    assert "2 files" in warnings[0]


def test_a_verified_file_is_read_again_only_when_it_changes(opened):
    files.write_bytes(file := opened().path / "a", b"one")
    (output := opened()).note_verified(1, file.stat())
    output.save_verified()
    assert opened().matches(1, file.stat()) and not opened().matches(2, file.stat())
    file.write_bytes(b"other")
    assert not opened().matches(1, file.stat())


def test_nothing_is_set_aside_through_a_link(opened, tmp_path):
    files.write_bytes(file := opened().path / "a", b"one")
    opened().aside.symlink_to(tmp_path, target_is_directory=True)
    with pytest.raises(VcprepError, match="by a link"):
        opened().set_aside(file)
    assert file.exists()

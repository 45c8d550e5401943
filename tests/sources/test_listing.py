"""Content decides what is a recording, and what is none is named."""

import gzip
import io
import zipfile

import pytest
from containers import muxed
from signals import phrase, rows, save

import vcprep
from vcprep import VcprepError

VOICE = phrase(1.5, 48000)


def zipped():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a.mp3", muxed("mp3", "libmp3lame", 48000, VOICE))
    return file.getvalue()


def test_whatever_decodes_is_a_recording_in_a_folder(tmp_path):
    kinds = {"a.ts": ("mpegts", "aac"), "b.VOB": ("vob", "ac3"), "c.bin": ("ac3", "ac3"), "d.dat": ("wv", "wavpack")}
    kinds |= {"e.nut": ("nut", "flac"), "f": ("flv", "aac"), "g.srt": ("adts", "aac"), "h.sox": ("sox", "pcm_s32le")}
    (raw := tmp_path / "raw").mkdir()
    for name, (container, codec) in kinds.items():
        (raw / name).write_bytes(muxed(container, codec, 48000, VOICE))
    (raw / "script.ts").write_text("const Gain = 1;\n" * 50, "utf-8")
    (raw / "noise.bin").write_bytes(bytes(range(256)) * 20)
    assert vcprep.slice(raw, tmp_path / "out").passed_over == 2
    assert [(row["source"], row["status"]) for row in rows(tmp_path / "out/sources.jsonl")] == [
        (n, "ok") for n in kinds
    ]


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("dataset.zip", zipped(), "a zip archive: unpack it first"),
        ("download.wav", zipped(), "a zip archive: unpack it first"),
        ("corpus.tar.gz", gzip.compress(b"a"), "a compressed archive"),
        ("talk.srt", b"1\n00:00:00,000 --> 00:00:01,000\nHello\n", "subtitles"),
        ("talk.txt", b"\xef\xbb\xbfWEBVTT\n\n00:00.000 --> 00:01.000\nHello\n", "subtitles"),
        ("wav.scp", b"rec1 rec1.flac\n", "Kaldi's list"),
        ("mix.aup3", b"SQLite format 3\0", "an Audacity project"),
        ("song.mp3", b"<!DOCTYPE html><html>Not found", "a web page"),
        ("a.wav", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("tune.mid", b"MThd\0\0\0\6", "a MIDI file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_audio_is_named_alone_and_in_a_folder(tmp_path, name, data, words):
    raw = save(tmp_path / "raw/good.wav", VOICE, 48000).parent
    (raw / name).write_bytes(data)
    with pytest.raises(VcprepError, match=words):
        vcprep.slice(raw / name, tmp_path / "alone")
    assert words in str(vcprep.slice(raw, tmp_path / "out"))
    (raw / "good.wav").unlink()
    with pytest.raises(VcprepError, match=words):
        vcprep.slice(raw, tmp_path / "none")


@pytest.mark.parametrize(
    ("folders", "advised"),
    [
        (("dataset_raw/ann", "dataset_raw/bob"), "dataset_raw"),
        (("unpacked/deep/p1", "unpacked/deep/p2/mic"), "unpacked/deep"),
        (("train/p1", "train/p2", "test/p3"), "train"),
        (("ann/day1", "ann/day2", "bob/day1"), None),
        (("ann", "bob"), None),
    ],
)
def test_merged_subfolders_are_said(tmp_path, folders, advised):
    for folder in folders:
        save(tmp_path / "raw" / folder / "a.wav", VOICE, 48000)
    notes = vcprep.slice(tmp_path / "raw", tmp_path / "out").notes
    assert [str(tmp_path / "raw" / advised) in note for note in notes] == ([True] if advised else [])
    assert not vcprep.slice(tmp_path / "raw", tmp_path / "out", speaker="one").notes

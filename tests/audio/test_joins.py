"""A file that changes on the way is read part by part, and its times are those that a player shows."""

import io
import re

import numpy as np
import pytest
import soundfile
from containers import muxed
from signals import manifest, rows, talk, tone

import vcprep
from vcprep.audio import decode
from vcprep.audio.probe import probe
from vcprep.audio.reader import scan_here


def sndfile(kind, **options):
    def write(rate, audio):
        soundfile.write(file := io.BytesIO(), audio, rate, format=kind, **options)
        return file.getvalue()

    return write


def ffmpeg(container, codec, **options):
    return lambda rate, audio: muxed(container, codec, rate, audio, options=options)


WRITERS = {
    "wav": sndfile("WAV"),
    "aiff": sndfile("AIFF"),
    "flac": sndfile("FLAC"),
    "vorbis": sndfile("OGG"),
    "mp3": ffmpeg("mp3", "libmp3lame"),
    "adts": ffmpeg("adts", "aac"),
    "m4a": ffmpeg("ipod", "aac"),
    "mka": ffmpeg("matroska", "flac"),
    "live mka": ffmpeg("matroska", "flac", live="1"),
    "ts": ffmpeg("mpegts", "aac"),
    "ts mp2": ffmpeg("mpegts", "mp2"),
    "ts 300": ffmpeg("mpegts", "aac", mpegts_start_pid="300"),
}


def heard(tmp_path, data):
    (path := tmp_path / "recording").write_bytes(data)
    scanned = scan_here(probe(path), tmp_path / "scratch")
    return scanned.mono.read(0, scanned.frames), scanned.mono.info.sample_rate, scanned


def level(mono, rate, hz, at_s):
    """The amplitude of a tone, over half a second."""
    piece = mono[round(at_s * rate) :][: rate // 2]
    return 2 * abs(piece @ np.exp(2j * np.pi * hz * np.arange(len(piece)) / rate)) / len(piece)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *((kind, kind) for kind in list(WRITERS)[:10]),
        ("wav", "flac"),
        ("wav", "mp3"),
        ("ts", "ts mp2"),
        ("ts", "ts 300"),
    ],
)
def test_each_part_of_a_joined_file_is_read_by_its_own_format(tmp_path, first, second):
    body = tone(10_000, 3, 44100)
    data = WRITERS[first](16000, tone(400, 3)) + WRITERS[second](44100, np.column_stack([body, -body]))
    mono, rate, scanned = heard(tmp_path, data)
    assert (rate, len(mono) / rate, scanned.shortfall) == (44100, pytest.approx(6, abs=0.3), None)
    assert [level(mono, rate, 400, 1), level(mono, rate, 10_000, 4.5)] == pytest.approx([0.1, 0.1], rel=0.15)


def test_surround_sound_that_begins_midway_gives_its_centre(tmp_path):
    centre = np.outer(tone(600, 3, 48000), [0, 0, 1, 0, 0, 0])
    stereo = np.outer(tone(400, 3, 48000), [1, 1])
    mono, rate, _ = heard(tmp_path, muxed("ac3", "ac3", 48000, stereo) + muxed("ac3", "ac3", 48000, centre))
    assert [level(mono, rate, 400, 1), level(mono, rate, 600, 4.5)] == pytest.approx([0.1, 0.1], rel=0.1)


def test_a_lower_rate_in_a_later_part_of_a_long_mp3_has_no_seams(tmp_path, monkeypatch):
    monkeypatch.setattr(decode, "_MP3_PART_BYTES", 30_000)
    mono, rate, _ = heard(tmp_path, WRITERS["mp3"](44100, tone(400, 8, 44100)) + WRITERS["mp3"](16000, tone(400, 50)))
    assert np.abs(np.diff(mono[9 * rate : 57 * rate], 2)).max() < 0.002


@pytest.mark.parametrize("kind", ["wav", "vorbis", "m4a"])
def test_a_part_that_cannot_be_read_is_never_ok(tmp_path, kind):
    whole = WRITERS[kind](16000, tone(400, 3))
    broken = whole[:28] + bytes(50) + whole[78:] if kind == "vorbis" else whole[:12] + bytes(5000)
    mono, rate, scanned = heard(tmp_path, whole + broken + whole)
    assert scanned.shortfall
    assert len(mono) / rate > 2.9


TIMED = [("webm", "libopus"), ("matroska", "flac"), ("mpegts", "aac"), ("mp4", "aac"), ("flv", "aac")]


@pytest.mark.parametrize(("container", "codec"), TIMED)
def test_a_gap_stays_a_gap_and_rows_point_at_the_right_sound(tmp_path, container, codec):
    audio = np.concatenate([tone(hz, 2, 48000, harmonics=4) for hz in (170, 230, 310)])
    data = muxed(container, codec, 48000, audio, clock=lambda at: at + 14 * (at >= 2) + 0.3 * (at >= 4))
    mono, rate, scanned = heard(tmp_path, data)
    assert (len(mono) / rate, scanned.shortfall) == (pytest.approx(20.3, abs=0.1), None)
    assert not mono[3 * rate : 15 * rate].any()
    assert scanned.notes == ["14.3 s of gaps in its timestamps kept as silence"]
    (table := tmp_path / "a.csv").write_text("path,start,end\nrecording,16.2,17.8\nrecording,18.5,20.2\n", "utf-8")
    vcprep.stats(table, output=tmp_path / "stats.jsonl", jobs=1)
    assert [row["pitch_mean_hz"] for row in rows(tmp_path / "stats.jsonl")] == pytest.approx([230, 310], rel=0.02)


def test_many_small_losses_add_up_and_jitter_does_not(tmp_path):
    audio, jitter = tone(300, 10, 48000), np.random.default_rng(0)
    lossy = muxed("webm", "libopus", 48000, audio, clock=lambda at: at + 0.02 * (at // 0.2))
    assert len(heard(tmp_path, lossy)[0]) / 48000 == pytest.approx(11, abs=0.06)
    shaky = muxed("webm", "libopus", 48000, audio, clock=lambda at: at + jitter.uniform(0, 0.018))
    assert len(heard(tmp_path, shaky)[0]) / 48000 == pytest.approx(10, abs=0.02)


def test_a_drifting_clock_is_caught_up_with_in_the_pauses(tmp_path):
    audio = np.tile(np.pad(tone(300, 2.5, 48000), (0, 24000)), 4)
    mono, *_ = heard(tmp_path, muxed("matroska", "aac", 48000, audio, clock=lambda at: at * 1.03))
    sounding = np.abs(mono[: len(mono) // 480 * 480].reshape(-1, 480)).max(1) > 0.05
    assert np.flatnonzero(np.diff(sounding, prepend=False))[::2] / 100 == pytest.approx(np.arange(4) * 3.09, abs=0.07)


def test_sound_that_begins_after_the_picture_keeps_its_place(tmp_path):
    data = muxed("matroska", "flac", 16000, tone(300, 3), clock=lambda at: at + 2, picture=True)
    mono, rate, scanned = heard(tmp_path, data)
    assert (np.flatnonzero(mono)[0] / rate, scanned.shortfall) == (pytest.approx(2, abs=0.01), None)


def test_a_leap_of_days_is_closed_up_and_said(tmp_path):
    mono, rate, scanned = heard(
        tmp_path, muxed("webm", "libopus", 48000, tone(300, 4, 48000), clock=lambda at: at + 3e5 * (at > 2))
    )
    assert (len(mono) / rate, scanned.shortfall) == (pytest.approx(4, abs=0.1), None)
    assert "closed up" in scanned.notes[0]


@pytest.mark.parametrize(("container", "codec"), [("ogg", "libopus"), ("webm", "libopus")])
def test_damage_is_not_taken_for_a_gap(tmp_path, container, codec):
    data = bytearray(muxed(container, codec, 48000, talk(30, 48000)[0]))
    data[len(data) // 2 : len(data) // 2 + 3000] = bytes(3000)
    mono, rate, scanned = heard(tmp_path, data)
    assert len(mono) / rate == pytest.approx(30, abs=0.1)
    assert scanned.shortfall.startswith("damaged")


def test_what_an_earlier_version_misread_is_sliced_again_and_nothing_else(tmp_path):
    (raw := tmp_path / "raw").mkdir()
    (raw / "plain.wav").write_bytes(plain := WRITERS["wav"](16000, talk(5)[0]))
    (raw / "joined.wav").write_bytes(2 * plain)
    vcprep.slice(raw, out := tmp_path / "out")
    before, records = manifest(out), out / "records/slices.jsonl"
    records.write_bytes(re.sub(rb'"version": \d+', b'"version": 1', records.read_bytes()))
    assert [vcprep.slice(raw, out).sliced_now for _ in range(2)] == [1, 0]
    assert manifest(out) == before


@pytest.mark.parametrize("kind", ["mp3", "adts"])
def test_a_long_recording_whose_rate_rises_is_sliced_whole(tmp_path, kind):
    (raw := tmp_path / "raw").mkdir()
    (raw / "joined.mp3").write_bytes(WRITERS[kind](16000, talk(5)[0]) + WRITERS[kind](44100, talk(150, 44100)[0]))
    vcprep.slice(raw, out := tmp_path / "out", jobs=1)
    [record] = rows(out / "records/slices.jsonl")
    assert record["status"] == "ok", record
    assert max(clip["end"] for clip in manifest(out)) == pytest.approx(155, abs=4)

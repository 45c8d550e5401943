"""One recording, saved as people really save it, gives the same clips."""

import os
import struct

import numpy as np
import pytest
import soundfile
import soxr
from signals import encode, manifest, phrase, rows, save, spans, talk

import vcprep
from vcprep.audio import decode
from vcprep.audio.probe import probe

RATE = 48000
AUDIO = talk(15, RATE, seed=3, noise=3e-4)[0]
HISS = np.random.default_rng(1).normal(0, 2e-3, len(AUDIO))


def patched(path, *patches):
    data = bytearray(path.read_bytes())
    for at, value in patches:
        data[at : at + len(value)] = value
    path.write_bytes(data)


def sized(riff, data):
    return lambda path: patched(save(path, AUDIO, RATE), (4, struct.pack("<I", riff)), (40, struct.pack("<I", data)))


def saved(audio=AUDIO, rate=RATE, **options):
    return lambda path: save(path, audio, rate, **options)


def encoded(container, codec, options=None):
    return lambda path: encode(path, AUDIO, RATE, container, codec, options)


def with_nan():
    audio = AUDIO.copy()
    audio[[100_000, 300_000]] = np.nan, np.inf
    return audio


WHOLE = {
    **{
        f"{kind}.wav": saved(subtype=kind)
        for kind in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "IMA_ADPCM", "MS_ADPCM")
    },
    **{f"{rate}.wav": saved(soxr.resample(AUDIO, RATE, rate), rate) for rate in (8000, 11025, 192000)},
    "8-bit.wav": saved(3 * AUDIO, subtype="PCM_U8"),
    "rf64.wav": saved(format="RF64"),
    "rifx.wav": saved(endian="BIG"),
    "crashed.wav": sized(0, 0),
    "crashed-late.wav": sized(96036, 96000),
    "piped.wav": sized(0xFFFFFFFF, 0xFFFFFFFF),
    "a.aiff": saved(format="AIFF"),
    "a.flac": saved(format="FLAC"),
    "piped.flac": lambda path: patched(save(path, AUDIO, RATE, format="FLAC"), (22, bytes(20))),
    "a.ogg": saved(format="OGG"),
    "a.mp3": encoded("mp3", "libmp3lame"),
    "no-xing.mp3": encoded("mp3", "libmp3lame", {"write_xing": "0"}),
    "a.m4a": encoded("ipod", "aac"),
    "a.aac": encoded("adts", "aac"),
    "a.opus": encoded("ogg", "libopus"),
    "a.wma": encoded("asf", "wmav2"),
    "a.mkv": encoded("matroska", "flac"),
    "a.webm": encoded("webm", "libopus"),
    "really-mp3.WAV": encoded("mp3", "libmp3lame"),
    "really-wav.raw": saved(),
    "no extension": saved(format="FLAC"),
    "right-only.wav": saved(np.column_stack([HISS, AUDIO])),
    "opposite.wav": saved(np.column_stack([AUDIO, -AUDIO])),
    "centre.wav": saved(np.column_stack([HISS, HISS, AUDIO, 0 * HISS, -HISS, HISS])),
    "offset.wav": saved(AUDIO + 0.3),
    "hot.wav": saved(30 * AUDIO, subtype="FLOAT"),
    "nan.wav": saved(with_nan(), subtype="FLOAT"),
}
CUT_SHORT = ("PCM_16.wav", "rf64.wav", "a.aiff", "a.flac", "a.mp3", "a.ogg", "a.mkv")


@pytest.fixture(scope="module")
def sliced(tmp_path_factory):
    raw = tmp_path_factory.mktemp("formats") / "raw"
    for name, write in WHOLE.items():
        write(raw / name)
    for name in CUT_SHORT:
        data = (raw / name).read_bytes()
        (raw / f"half-{name}").write_bytes(data[: len(data) * 2 // 3])
    (raw / "damaged.flac").write_bytes((raw / "a.flac").read_bytes())
    patched(raw / "damaged.flac", (200_000, bytes(3000)))
    (raw / "empty.wav").touch()
    (raw / "garbage.mp3").write_bytes(b"not sound " * 500)
    (raw / "playlist.mp3").write_text(
        "#EXTM3U\n#EXT-X-TARGETDURATION:15\n#EXTINF:15,\na.mp3\n#EXT-X-ENDLIST\n", "utf-8"
    )
    (raw / "concat.wav").write_text("ffconcat version 1.0\nfile a.flac\n", "utf-8")
    save(raw / "silent.wav", np.zeros(RATE), RATE)
    save(raw / "short.wav", AUDIO[RATE : RATE + 9000], RATE)
    save(raw / "slow.wav", AUDIO[:9000], 10)
    save(raw / "crowd.wav", np.zeros((100, 200)), RATE)
    vcprep.slice(raw, out := raw.with_name("out"))
    return out, {row["source"]: row for row in rows(out / "sources.jsonl")}


@pytest.mark.parametrize("name", WHOLE)
def test_every_form_gives_the_same_clips(sliced, name):
    out, sources = sliced
    assert (sources[name]["status"], sources[name]["duration"]) == ("ok", pytest.approx(15, abs=0.1))
    assert spans(out, name) == pytest.approx(spans(out, "PCM_16.wav"), abs=0.12)
    assert all(row["lufs"] == pytest.approx(-23, abs=0.05) for row in manifest(out) if row["source"] == name)


@pytest.mark.parametrize(
    "name", ["right-only.wav", "opposite.wav", "centre.wav", "offset.wav", "hot.wav", "nan.wav", "crashed.wav"]
)
def test_the_voice_comes_through_clean(sliced, name):
    out = sliced[0]
    first = {row["source"]: row for row in reversed(manifest(out))}
    clean, other = (soundfile.read(out / first[source]["path"])[0] for source in ("PCM_16.wav", name))
    assert np.std(clean - other) < 0.02 * clean.std()


@pytest.mark.parametrize("name", CUT_SHORT)
def test_a_truncated_file_gives_what_it_holds(sliced, name):
    row = sliced[1][f"half-{name}"]
    assert (row["status"], row["duration"]) == ("partial", pytest.approx(10, abs=1.6))
    assert row["kept_seconds"] > 7


def test_sound_after_damage_is_not_lost(sliced):
    assert sliced[1]["damaged.flac"]["duration"] > 14.6


@pytest.mark.parametrize(
    ("name", "status", "word"),
    [
        ("empty.wav", "skipped", "empty"),
        ("silent.wav", "skipped", "silent"),
        ("short.wav", "skipped", "too short"),
        ("garbage.mp3", "failed", "unreadable"),
        ("playlist.mp3", "failed", "unreadable"),
        ("concat.wav", "failed", "unreadable"),
        ("slow.wav", "failed", "sample rate"),
        ("crowd.wav", "failed", "channels"),
    ],
)
def test_an_unusable_file_gets_its_reason(sliced, name, status, word):
    row = sliced[1][name]
    assert (row["status"], row["clips"]) == (status, 0)
    assert word in row["reason"]


def test_a_quiet_second_speaker_on_the_other_channel_is_kept(tmp_path):
    left, right = np.concatenate([AUDIO, 0 * AUDIO]), np.concatenate([0 * AUDIO, AUDIO / 30])
    vcprep.slice(save(tmp_path / "interview.wav", np.column_stack([left, right]), RATE), tmp_path / "out")
    assert np.ptp(spans(tmp_path / "out")[2:], axis=1).sum() > 11


@pytest.mark.parametrize(
    "options", [{"format": "MP3", "bitrate_mode": "VARIABLE", "compression_level": 0.2}, {"format": "FLAC"}]
)
def test_parts_decode_to_the_same_samples_as_the_whole(tmp_path, monkeypatch, options):
    monkeypatch.setattr(decode, "_MP3_PART_BYTES", 40_000)
    monkeypatch.setattr(decode, "_PART_S", 3)
    info = probe(save(tmp_path / "long", np.column_stack([AUDIO, HISS]), RATE, **options))
    whole = np.concatenate([block.samples for block in decode.Decoder(info)])
    joined = np.concatenate([block.samples for part in decode.split(info) for block in decode.Decoder(info, part)])
    assert len(decode.split(info)) > 3
    assert 0 <= len(joined) - len(whole) < 1152  # only the whole file knows how much padding ends it
    assert np.abs(joined[: len(whole)] - whole).max() < 1e-6


def test_awkward_names_never_collide_and_suit_windows(tmp_path):
    names = [
        "a.wav",
        "A.wav",
        "a.flac",
        "a.b. c.wav",
        "日本語 🎤.wav",
        "x" * 200 + ".wav",
        ".hidden.wav",
    ]
    if os.name == "posix":
        names += ['what?/a:b*"|.wav', "dot./line\nbreak.wav", "CON/nul.wav"]
        save(tmp_path / "raw/a.wav", AUDIO).with_name("loop").symlink_to(tmp_path / "raw")
    written = {save(tmp_path / "raw" / name, AUDIO[: 2 * RATE], RATE).stat().st_ino for name in names}
    (tmp_path / "raw/notes.txt").write_text("not audio", "utf-8")
    result = vcprep.slice(tmp_path / "raw", tmp_path / "out")
    paths = [row["path"] for row in manifest(tmp_path / "out")]
    assert len({path.casefold() for path in paths}) == result.files == len(written) - 1
    assert result.passed_over == 1
    for part in (part for path in paths for part in path.split("/")):
        assert not set(part) & set('<>:"\\|?*\n')
        assert not part.endswith((".", " "))
        assert part.split(".")[0].upper() not in ("CON", "NUL")
    assert max(map(len, paths)) < 100


def test_a_tag_that_is_not_utf_8_does_no_harm(tmp_path):
    encode(path := tmp_path / "a.mka", phrase(3), 16000, "matroska", "flac")
    data = path.read_bytes()
    assert b"Lavf" in data
    path.write_bytes(data.replace(b"Lavf", b"L\xe4vf"))
    vcprep.slice(path, tmp_path / "out")
    assert [(row["status"], row["duration"]) for row in rows(tmp_path / "out/sources.jsonl")] == [("ok", 3)]

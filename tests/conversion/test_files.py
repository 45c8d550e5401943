"""What `convert` writes, with a stand-in for the model: a tone whose level follows the recording's."""

import shutil
import threading

import numpy as np
import pytest
import soundfile
from containers import muxed
from signals import contents, phrase, save, tone

from vcprep.audio.probe import probe
from vcprep.audio.reader import scan_here
from vcprep.conversion.job import ConversionJob, ConvertResult
from vcprep.conversion.level import CEILING
from vcprep.conversion.melody import PitchRange
from vcprep.conversion.outputs import plan_outputs
from vcprep.conversion.progress import progress_in
from vcprep.errors import Cancelled, UsageError
from vcprep.models import separator
from vcprep.runtime.context import Context


class Beeper:
    device, pitch_range = "cpu", PitchRange(np.log(250), 0.2)

    def __init__(self, stops_at=None):
        self.calls, self.stops_at, self.cancel = 0, stops_at, threading.Event()

    def convert(self, recording, survey, pitch_map):
        self.calls += 1
        if self.calls == self.stops_at:
            self.cancel.set()
        hz, frames = 1000 + 10 * pitch_map.semitones, round(recording.frames * 44100 / recording.mono.info.sample_rate)
        level = recording.mono.read(0, recording.frames).std()
        yield (level * np.sin(2 * np.pi * hz * np.arange(frames) / 44100)).astype(np.float32)


def convert(source, output, suffix=None, rate=None, model=None, weights=None):
    model, result = model or Beeper(), ConvertResult(speaker="ann", files=[], problems=[])
    context = Context(cancel=model.cancel)
    targets, writing = plan_outputs(context, source, output, suffix)
    with progress_in(output if source.is_dir() else None) as progress:
        ConversionJob(context, model, writing, result, weights, False, rate, progress, "").convert_all(targets, None)
    return result


def layout(path):
    info = soundfile.info(path)
    return info.format, info.subtype, info.samplerate, info.channels, info.frames


def amplitude(audio, hz, rate):
    return 2 * np.abs(np.exp(-2j * np.pi * hz * np.arange(len(audio)) / rate) @ audio) / len(audio)


@pytest.mark.parametrize(
    ("name", "rate", "channels", "container", "subtype"),
    [
        ("a.wav", 48000, 2, "WAV", "PCM_24"),
        ("A.WAV", 11025, 1, "WAV", "PCM_U8"),
        ("a.wav", 96000, 6, "WAVEX", "FLOAT"),
        ("a.wav", 22050, 1, "WAV", "IMA_ADPCM"),
        ("a.flac", 32000, 2, "FLAC", "PCM_24"),
        ("a.aif", 44100, 1, "AIFF", "PCM_16"),
        ("a.ogg", 22050, 2, "OGG", "VORBIS"),
        ("a.ogg", 24000, 1, "OGG", "OPUS"),
        ("a.mp3", 48000, 2, "MP3", "MPEG_LAYER_III"),
    ],
)
def test_a_file_keeps_its_name_format_rate_depth_channels_and_length(
    tmp_path, name, rate, channels, container, subtype
):
    audio = np.tile(phrase(1, rate)[:-37, None], channels)
    source = save(tmp_path / "in/deep" / name, audio, rate, format=container, subtype=subtype)
    (row,) = convert(tmp_path / "in", tmp_path / "out").files
    assert list(contents(tmp_path / "out", "**/*")) == [f"deep/{name}"]
    assert layout(tmp_path / "out/deep" / name) == layout(source)
    written = soundfile.read(tmp_path / "out/deep" / name, always_2d=True)[0]
    assert amplitude(written, 1000 + 10 * row.semitones, rate).min() > audio.std() / 2


@pytest.mark.parametrize("suffix", ["flac", "mp3", "ogg", "opus", "m4a", "mp4", "aiff", "aac", "webm", "wma"])
def test_another_format_is_written_with_the_same_length_or_says_that_it_is_not(tmp_path, suffix):
    source = save(tmp_path / "a.wav", np.tile(phrase(1, 48000)[:-37, None], 2), 48000)
    (row,) = convert(source, tmp_path / f"b.{suffix}").files
    written = scan_here(probe(tmp_path / f"b.{suffix}"), tmp_path / "scan")
    assert (written.mono.info.sample_rate, written.mono.info.channels) == (48000, 2)
    assert written.frames == pytest.approx(48000 - 37, abs=2500 if "last block" in (row.note or "") else 0)
    assert (row.note is None) == (suffix not in ("aac", "webm", "wma"))


def test_a_format_and_a_rate_can_be_asked_for_and_what_cannot_be_kept_is_said(tmp_path):
    source = save(tmp_path / "in/a.wav", np.tile(phrase(1, 96000)[:, None], 6), 96000, subtype="FLOAT")
    convert(source.parent, tmp_path / "out", "flac", 8000)
    assert layout(tmp_path / "out/a.flac") == ("FLAC", "PCM_24", 8000, 6, 8000)
    assert "cannot have 96000 Hz, so it has 48000; .mp3 cannot have 6" in str(convert(source, tmp_path / "a.mp3"))
    for output, suffix in (("a.xyz", None), ("a.mp3", "ogg"), ("out", "xyz")):
        with pytest.raises(UsageError):
            convert(source, tmp_path / output, suffix)


def test_a_video_gives_its_sound_as_wav_and_lossless_m4a_stays_lossless(tmp_path):
    own = save(tmp_path / "in/a.wav", phrase(1, 16000), 16000)
    (tmp_path / "in/a.mp4").write_bytes(muxed("mp4", "aac", 48000, phrase(1, 48000), picture=True))
    (tmp_path / "in/b.m4a").write_bytes(muxed("ipod", "alac", 48000, phrase(1, 48000)))
    assert "a.mp4: it is a video" in str(convert(own.parent, tmp_path / "out"))
    assert layout(tmp_path / "out/a.wav") == layout(own)
    assert layout(tmp_path / "out/a (2).wav")[:4] == ("WAV", "PCM_16", 48000, 1)
    assert b"alac" in (tmp_path / "out/b.m4a").read_bytes()


def test_a_voice_stays_where_it_was_between_the_speakers(tmp_path):
    source = save(tmp_path / "a.wav", phrase(2, 44100)[:, None] * [1, 0.25], 44100)
    convert(source, tmp_path / "b.wav")
    before, after = (soundfile.read(path)[0].std(0) for path in (source, tmp_path / "b.wav"))
    assert after[1] / after[0] == pytest.approx(0.25, rel=0.01)
    assert after == pytest.approx(before, rel=0.5)


def test_with_separate_the_band_stays_stereo_and_the_old_voice_goes(tmp_path, monkeypatch):
    def low_notes(mix, *_):
        return np.fft.irfft(np.fft.rfft(mix, axis=0) * (np.arange(len(mix) // 2 + 1) < len(mix) / 88)[:, None], axis=0)

    monkeypatch.setattr(separator, "vocals", lambda *given: low_notes(*given).astype(np.float32))
    left, right, voice, double = (tone(hz, 5, 48000) for hz in (3000, 23000, 250, 300))
    source = save(tmp_path / "a.wav", np.stack([left + voice + double, right + voice - double], 1), 48000)
    (row,) = convert(source, tmp_path / "b.wav", weights=tmp_path).files
    audio = soundfile.read(tmp_path / "b.wav")[0]
    found = np.array([amplitude(audio, hz, 48000) for hz in (3000, 23000, 250, 300)])
    assert found == pytest.approx(np.array([[0.1, 0], [0, 0.1], [0, 0], [0, 0]]), abs=0.002)
    assert amplitude(audio, 1000 + 10 * row.semitones, 48000).min() > 0.02

    save(source, 3.3 * soundfile.read(source)[0], 48000)
    convert(source, tmp_path / "b.wav", weights=tmp_path)
    assert 0.6 < np.abs(soundfile.read(tmp_path / "b.wav")[0]).max() <= CEILING + 1e-4


def test_a_stopped_folder_goes_on_with_the_same_shift_even_without_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VCPREP_CACHE", str(tmp_path / "cache"))
    for hz in (100, 120, 170, 190):
        save(tmp_path / f"in/{hz}.wav", phrase(1, hz=hz))
    (tmp_path / "in/bad.wav").write_bytes(b"?" * 99)
    source, output, whole = tmp_path / "in", tmp_path / "out", convert(tmp_path / "in", tmp_path / "whole")
    with pytest.raises(Cancelled):
        convert(source, output, model=Beeper(stops_at=3))
    shutil.rmtree(tmp_path / "cache")
    result = convert(source, output, model=(model := Beeper()))
    assert (model.calls, len(result.problems)) == (2, 1)
    assert [row.semitones for row in result.files] == [row.semitones for row in whole.files]
    assert contents(output, "**/*") == contents(tmp_path / "whole", "**/*")

    (output / "100.wav").write_bytes(b"mine")
    convert(source, output, model=(model := Beeper()))
    assert (model.calls, (output / "100 (earlier).wav").read_bytes()) == (1, b"mine")
    (source / "190.wav").unlink()
    assert convert(source, output).files[0].semitones > whole.files[0].semitones + 1

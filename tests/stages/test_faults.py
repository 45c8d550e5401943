"""Faults that a gate, an encoder or a crude resampler hides, and sound that only looks like a fault."""

import numpy as np
import pytest
import soxr
from scenes import says, si_sdr_db
from signals import RATE, encode, manifest, save, tone
from spoiling import clipped, gate_gain, whispered, with_noise

import vcprep
from vcprep.audio.bandwidth import bandwidth_hz
from vcprep.audio.clipping import clipping_score
from vcprep.audio.probe import probe
from vcprep.audio.reader import scan_here
from vcprep.audio.spectra import power_spectra
from vcprep.audio.windows import sliding_max, sliding_mean
from vcprep.stages.enhance.denoising import clean

HIGH = 48000
SPEECH = says("host", 2, 5)
WIDE = soxr.resample(SPEECH, RATE, HIGH)


def reported(folder):
    vcprep.slice(folder / "raw", folder / "out", jobs=1)
    return vcprep.report(folder / "out", jobs=1), {row["source"]: row for row in manifest(folder / "out")}


def spoken(from_s):
    """Two phrases, with a pause before, between and after them."""
    return np.pad([says("host", from_s + at_s, 2) for at_s in (0, 2)], ((0, 0), (RATE // 4, RATE // 4))).reshape(-1)


@pytest.mark.parametrize(("container", "codec"), [("mp3", "libmp3lame"), ("ipod", "aac"), ("ogg", "libopus")])
def test_clipping_shows_through_an_encoder_and_a_limiter_is_not_clipping(tmp_path, container, codec):
    ceiling = np.abs(WIDE).max() / 2
    limited = WIDE * ceiling / sliding_mean(sliding_max(np.maximum(np.abs(WIDE), ceiling), 1441), 481)
    for sound, is_clipped in ((clipped(WIDE, 0.03) / 4, True), (WIDE, False), (limited, False)):
        scanned = scan_here(probe(encode(tmp_path / "a", sound, HIGH, container, codec, bit_rate=64000)), tmp_path)
        assert (clipping_score(scanned.mono.read(0, scanned.frames), HIGH) > 0) == is_clipped


@pytest.mark.parametrize("rate", [6000, 8000, 11025])
def test_a_narrow_band_is_found_under_images_and_hiss(rate):
    low, places = soxr.resample(SPEECH, RATE, rate), np.arange(len(WIDE)) * rate / HIGH
    hiss = np.random.default_rng(0).normal(0, low.std() / 300, len(WIDE))
    for sound in (
        np.interp(places, np.arange(len(low)), low),
        low[places.astype(int).clip(max=len(low) - 1)],
        np.resize(soxr.resample(low, rate, HIGH), len(hiss)) + hiss,
    ):
        assert bandwidth_hz(power_spectra(sound, 1024, 1024), HIGH) == pytest.approx(rate / 2, abs=250)


@pytest.mark.parametrize("hz", [110, 250, 440])
def test_even_harmonics_are_no_images(hz):
    sung = tone(hz * (1 + 0.02 * np.sin(np.arange(2 * HIGH) * 35 / HIGH)), 2, HIGH, harmonics=15000 // hz)
    assert bandwidth_hz(power_spectra(sung * np.hanning(len(sung)), 1024, 1024), HIGH) > 14000


def test_a_lossy_copy_is_never_the_better_one_but_a_cleaner_take_is(tmp_path):
    raw, takes = tmp_path / "raw", [soxr.resample(spoken(at_s), RATE, HIGH) for at_s in (0, 4, 8)]
    save(raw / "loud original.wav", loud := clipped(takes[0], 0.04), HIGH)
    encode(raw / "loud.opus", loud, HIGH, "ogg", "libopus", bit_rate=20000)
    save(raw / "noisy original.wav", noisy := with_noise(takes[1], 12), HIGH)
    encode(raw / "noisy.mp3", noisy, HIGH, "mp3", "libmp3lame", bit_rate=32000)
    encode(raw / "wide original.mp3", takes[2], HIGH, "mp3", "libmp3lame")
    save(raw / "wide.wav", soxr.resample(takes[2], HIGH, 6000), 6000)
    rows = reported(tmp_path)[1]
    assert {name for name, row in rows.items() if "duplicate" in row["flags"]} == {"loud.opus", "noisy.mp3", "wide.wav"}


def test_noise_behind_a_gate_is_flagged_and_a_whisper_is_speech(tmp_path):
    noisy, quiet, hiss = with_noise(spoken(0), 8), spoken(4), np.random.default_rng(0).normal(size=5 * RATE)
    save(tmp_path / "raw/noisy.wav", noisy * gate_gain(noisy, noisy.std() * 0.6))
    save(tmp_path / "raw/quiet.wav", quiet * gate_gain(quiet, quiet.std() / 8))
    save(tmp_path / "raw/whisper.wav", whispered(spoken(8)))
    save(tmp_path / "raw/breath.wav", hiss * sliding_mean(np.abs(spoken(0)), 801))
    verdict, rows = reported(tmp_path)
    assert "noisy" in rows["noisy.wav"]["flags"] and "unvoiced" in rows["breath.wav"]["flags"]
    assert rows["quiet.wav"]["flags"] == rows["whisper.wav"]["flags"] == []
    assert verdict.speakers[0].sound_seconds == 10


@pytest.mark.usefixtures("models")
@pytest.mark.parametrize("closed", [0, 0.03])
def test_cleaning_finds_noise_behind_a_gate_and_leaves_a_clean_gated_voice(closed):
    noisy = with_noise(speech := spoken(0), 10)
    gain = gate_gain(noisy, speech.std() / 2, closed)
    clear = clean((noisy * gain).astype(np.float32), slice(0, len(noisy)), RATE).samples
    assert si_sdr_db(clear, speech * gain) > si_sdr_db(noisy * gain, speech * gain) + 2
    assert np.abs(clear[: RATE // 8]).max() < speech.std() / 30  # nothing is added to the pause
    assert clean((speech * gain).astype(np.float32), slice(0, len(noisy)), RATE) is None


@pytest.mark.usefixtures("models")
def test_cleaning_does_not_take_a_whisper_for_noise():
    heard = with_noise(whispered(spoken(0)), 10).astype(np.float32)
    assert clean(heard, slice(0, len(heard)), RATE) is None

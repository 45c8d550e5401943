import numpy as np
import pyloudnorm
import pytest
import soxr
from scipy.signal import lfilter
from signals import phrase, tone

import vcprep
from vcprep.audio.loudness import k_weight, true_peak
from vcprep.audio.normalize import level


def stereo_steps(*steps, rate=48000):
    mono = np.concatenate([tone(1000, seconds, rate, 10 ** (dbfs / 20)) for dbfs, seconds in steps])
    return np.column_stack([mono, mono])


@pytest.mark.parametrize(
    ("steps", "lufs"),
    [
        ([(-23, 20)], -23),
        ([(-33, 20)], -33),
        ([(-36, 10), (-23, 60), (-36, 10)], -23),
        ([(-72, 10), (-36, 10), (-23, 60), (-36, 10), (-72, 10)], -23),
        ([(-26, 20), (-20, 20.1), (-26, 20)], -23),
    ],
)
@pytest.mark.parametrize("rate", [44100, 48000])
def test_ebu_3341_cases_1_to_5(steps, lufs, rate):
    assert vcprep.measure_loudness(stereo_steps(*steps, rate=rate), rate) == pytest.approx(lufs, abs=0.1)


def test_ebu_3341_case_6_weighs_the_surround_channels():
    audio = np.column_stack([tone(1000, 20, 48000, 10 ** (dbfs / 20)) for dbfs in (-28, -28, -24, -30, -30)])
    assert vcprep.measure_loudness(audio, 48000) == pytest.approx(-23, abs=0.1)


def test_weighting_is_the_filter_that_the_standard_tabulates():
    noise = np.random.default_rng(0).normal(0.3, 0.1, 50_001)
    shelf = lfilter(
        [1.53512485958697, -2.69169618940638, 1.19839281085285], [1, -1.69065929318241, 0.73248077421585], noise
    )
    expected = lfilter([1, -2, 1], [1, -1.99004745483398, 0.99007225036621], shelf)
    assert np.abs(k_weight(noise.astype(np.float32), 48000) - expected).max() < 1e-4


def test_silence_and_integer_samples():
    assert vcprep.measure_loudness(np.zeros(48000), 48000) == -np.inf
    assert vcprep.measure_loudness((tone(997, 3, 48000, 0.1) * 32768).astype(np.int16), 48000) == pytest.approx(
        -23, abs=0.1
    )
    with pytest.raises(vcprep.VcprepError, match="frames, channels"):
        vcprep.measure_loudness(np.zeros((2, 48000)), 48000)


def test_true_peak_finds_the_crest_between_samples():
    wave = np.sin(np.pi / 2 * np.arange(4000) + np.pi / 4) * np.hanning(4000)
    assert np.abs(wave).max() < 0.71
    assert true_peak(wave.astype(np.float32)) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("seed", range(12))
def test_any_clip_reaches_the_target_as_pyloudnorm_reads_it(seed):
    random = np.random.default_rng(seed)
    rate = int(random.choice([16000, 22050, 44100, 48000]))
    audio = phrase(random.uniform(0.5, 6), rate, seed) * 10 ** random.uniform(-3.5, 1.5)
    done = level(audio.astype(np.float32), rate, target_lufs=-23)
    assert pyloudnorm.Meter(rate).integrated_loudness(done.samples / 32768) == pytest.approx(-23, abs=0.2)
    assert not done.peak_limited


def test_the_ceiling_holds_a_clip_under_the_target_and_says_so():
    done = level(phrase(4, 44100).astype(np.float32), 44100, target_lufs=-8)
    peak_db = 20 * np.log10(np.abs(soxr.resample(done.samples / 32768, 1, 8, "VHQ")).max())
    assert done.peak_limited
    assert -1.3 < peak_db <= -1
    assert done.lufs == pytest.approx(pyloudnorm.Meter(44100).integrated_loudness(done.samples / 32768), abs=0.2)


def test_a_lone_click_does_not_change_the_gain():
    quiet = (0.1 * phrase(5, 44100)).astype(np.float32)
    clicked = quiet.copy()
    clicked[100_000:100_044] = 0.99
    clean, spoilt = (level(audio, 44100, target_lufs=-23) for audio in (quiet, clicked))
    assert spoilt.gain_db == pytest.approx(clean.gain_db, abs=0.1)
    assert (clean.declicked, spoilt.declicked, spoilt.peak_limited) == (False, True, False)

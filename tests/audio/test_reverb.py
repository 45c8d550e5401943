import numpy as np
import pytest
import soxr
from scenes import in_room, says
from signals import RATE

from vcprep.audio import reverb, spectra


def measured(audio):
    power = spectra.power_spectra(soxr.resample(audio, RATE, spectra.RATE_HZ), spectra.FFT, spectra.HOP)
    return reverb.decay_db(spectra.speech_bands(power)), reverb.ripple_db(power)


def test_the_estimate_is_below_zero_for_dry_speech_and_grows_with_the_room():
    speech = says("host", 0, 6)
    rooms = [in_room(speech, rt60_s, drr_db) for rt60_s, drr_db in ((0.3, 8), (0.5, 0))]
    dry, small, large = (measured(audio) for audio in (speech, *rooms))
    assert dry[0] > small[0] > large[0]
    assert reverb.reverb_db(*dry) < 0 < min(reverb.reverb_db(*small), reverb.reverb_db(*large))


def test_a_reflection_gives_the_ripple_of_its_comb_filter():
    noise = np.random.default_rng(0).normal(size=6 * RATE)
    assert measured(noise)[1] < 0.3
    # 20 log10 |1 + a exp(ix)| is about 8.69 a cos(x).
    assert measured(noise + 0.3 * np.roll(noise, round(0.0026 * RATE)))[1] == pytest.approx(8.69 * 0.3 / 2**0.5, 0.2)


@pytest.mark.parametrize("snr_db", [5, 15, 25])
def test_noise_is_not_taken_for_a_room(snr_db):
    speech = says("host", 0, 6)
    decay, ripple = measured(speech + np.random.default_rng(0).normal(0, speech.std() / 10 ** (snr_db / 20), 6 * RATE))
    assert decay is None if snr_db == 5 else reverb.reverb_db(decay, ripple) < 0


@pytest.mark.parametrize("audio", [np.zeros(RATE), np.ones(RATE // 20)])
def test_silence_and_a_moment_give_no_estimate(audio):
    assert measured(audio) == (None, 0)

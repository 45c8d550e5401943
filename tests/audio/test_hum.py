import numpy as np
import pytest
from scenes import says, si_sdr_db
from signals import RATE, tone
from spoiling import gate_gain

from vcprep.audio.hum import find_hum, remove_hum


@pytest.mark.parametrize(("hz", "level_db"), [(50, -20), (59.93, -8), (50.2, -30), (100, -15), (120.1, 0)])
def test_hum_is_measured_and_taken_out_from_under_speech(hz, level_db):
    speech, hum = says("host", 3, 6), tone(hz, 6, harmonics=6)
    heard = (speech + hum / hum.std() * speech.std() * 10 ** (level_db / 20)).astype(np.float32)
    assert find_hum(heard, RATE).level_db == pytest.approx(-10 * np.log10(1 + 10 ** (-level_db / 10)), abs=2)
    assert remove_hum(heard, RATE)
    assert si_sdr_db(heard, speech) > 30


def test_voices_notes_and_noise_are_no_hum():
    vibrato = 100 + 1.5 * np.sin(np.arange(4 * RATE) * 35 / RATE)
    noise = np.random.default_rng(0).normal(0, 1e-3, 4 * RATE)
    for sound in (says("low", 0, 4), tone(vibrato, 4, harmonics=8), tone(120, 4, harmonics=8), 0 * noise):
        assert find_hum((sound + noise).astype(np.float32), RATE) is None


@pytest.mark.parametrize("hz", [100, 119.6, 149, 150, 180.5, 200, 240, 300])
def test_a_note_held_at_a_harmonic_of_the_mains_is_left_alone(hz):
    times_s, pause = np.arange(4 * RATE) / RATE, np.zeros(RATE // 4)
    steady, vibrato = (tone(hz * (1 + depth * np.sin(35 * times_s)), 4, harmonics=8) for depth in (0, 0.01))
    swell = 0.3 + np.hanning(len(steady))
    for parts in (
        [steady * swell],
        [pause, vibrato * swell, pause],
        [3 * says("high", 1, 1), steady, pause],
        [tone(hz * 1.26, 1, level=0.2, harmonics=8), steady],
    ):
        sound = (sound := np.concatenate(parts)) + np.random.default_rng(0).normal(0, 3e-4, len(sound))
        assert not remove_hum(sound.astype(np.float32), RATE)


def test_hum_that_a_gate_lets_through_with_the_words_is_still_hum():
    speech = says("high", 3, 6)
    heard = (speech + tone(100, 6, level=0.01, harmonics=4)) * gate_gain(speech, speech.std() / 20)
    assert find_hum(heard.astype(np.float32), RATE)

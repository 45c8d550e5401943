import numpy as np
import pytest
from scenes import says, si_sdr_db
from signals import RATE, tone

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

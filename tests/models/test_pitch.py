import numpy as np
import pytest
from signals import tone

import vcprep
from vcprep.models import pitch


@pytest.mark.parametrize(("rate", "level"), [(16000, 0.2), (44100, 0.002), (48000, 2e-5)])
def test_pitch_follows_a_glide_at_any_level(rate, level):
    audio = np.concatenate([np.zeros(rate), tone(np.geomspace(100, 400, 2 * rate), 2, rate, level, harmonics=6)])
    times_s, f0_hz = vcprep.track_pitch(audio, rate)
    sounding = (times_s > 1.05) & (times_s < 2.95)
    assert np.abs(1200 * np.log2(f0_hz[sounding] / (100 * 2 ** (times_s[sounding] - 1)))).max() < 30
    assert not f0_hz[times_s < 0.9].any()


@pytest.mark.heavy
def test_pyin_agrees():
    assert np.median(pitch.track(tone(220, 1, harmonics=4).astype(np.float32), "pyin")) == pytest.approx(220, abs=2)

import numpy as np
import pytest
import soxr
from scenes import in_room, says, si_sdr_db
from signals import RATE, tone

from vcprep.stages.enhance.denoising import clean
from vcprep.stages.enhance.dereverberation import dereverberate


@pytest.mark.parametrize("rate", [8000, 22050, 48000])
def test_speech_comes_nearer_to_the_dry_sound_sample_for_sample(rate):
    speech = np.pad(says("host", 0, 4), (0, RATE // 4))
    dry, wet = (soxr.resample(each, RATE, rate).astype(np.float32) for each in (speech, in_room(speech, 0.4, 3)))
    clear = dereverberate(wet, rate, decay_db=11)
    assert (clear.shape, clear.dtype) == (wet.shape, np.float32)
    assert si_sdr_db(clear, dry) > si_sdr_db(wet, dry) + 0.5  # early reflections stay, and count against it
    assert clear[4 * rate :].std() < wet[4 * rate :].std() / 1.5
    assert clear.std() == pytest.approx(dry.std(), 0.3)


def test_digital_silence_and_a_steady_tone_leave_it_stable():
    wet = np.concatenate([np.zeros(RATE), in_room(says("host", 0, 2), 0.4, 3), tone(1000, 2)]).astype(np.float32)
    clear = dereverberate(wet, RATE, decay_db=11)
    assert not clear[: RATE // 2].any() and np.abs(clear).max() < 1.5 * np.abs(wet).max()


@pytest.mark.usefixtures("models")
@pytest.mark.parametrize(("noise", "steps"), [(0, ["dereverberated"]), (0.006, ["dereverberated", "denoised"])])
def test_cleaning_says_what_it_did(noise, steps):
    wet = in_room(says("host", 0, 6), 0.4, 5) + np.random.default_rng(0).normal(0, noise, 6 * RATE)
    assert clean(wet.astype(np.float32), slice(0, len(wet)), RATE).steps == steps

"""The networks that vcprep arranges anew, against their makers' files or each other."""

import numpy as np
import pytest
from signals import talk

from vcprep.models import events, segmentation, speaker, store
from vcprep.models.filterbank import filterbank, frames_of

pytestmark = pytest.mark.usefixtures("models")
SOUND = talk(10, 16000)[0][:160_000].astype(np.float32)


@pytest.mark.parametrize("frames", [1, 19, 700])
def test_events_are_the_makers(frames):
    bank, (mean, deviation) = filterbank(frames_of(SOUND))[100:][:frames], events._statistics()
    makers = store.onnx_session(store.path_of(store.EVENTS)).run(None, {"feat": ((bank - mean) / deviation)[None]})
    assert events.detect_events(bank) == pytest.approx(makers[0][0], abs=1e-4)


@pytest.mark.parametrize(("in_int8", "mean_error"), [(False, 1e-5), (True, 0.01)])
def test_turns_are_the_makers(in_int8, mean_error):
    windows = SOUND.reshape(2, 1, -1)
    makers = store.onnx_session(store.path_of(store.SEGMENTATION)).run(None, {"input_values": windows})[0]
    found = segmentation._session(in_int8).run(None, {"samples": windows})[0]
    assert np.abs(np.exp(found) - np.exp(makers)).mean() < mean_error


def test_a_padded_batch_in_torch_gives_each_segment_its_own_embedding():
    bank = filterbank(frames_of(SOUND))
    segments = [bank[start:][:frames] for start, frames in ((50, 200), (300, 151), (500, 10), (600, 4))]
    alone = speaker.embed(segments)
    assert speaker.embed(segments, "cpu") == pytest.approx(alone, abs=1e-4)
    assert np.abs(alone[0] - alone[1]).max() > 0.01

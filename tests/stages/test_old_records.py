"""Datasets that were sliced with one mix-down for each whole recording."""

import os

import numpy as np
import pytest
from scenes import says
from signals import RATE, contents, kept_between, save

import vcprep
from vcprep.dataset.folder import Dataset


@pytest.mark.parametrize("voice", [None, "main"])
def test_slicing_again_mends_a_wrong_mix_and_touches_nothing_else(tmp_path, request, voice):
    if voice:
        request.getfixturevalue("models")
    raw, out, speech = tmp_path / "raw", tmp_path / "out", says("host", 0, 12)
    both = np.column_stack([speech, np.where(np.arange(len(speech)) < 6 * RATE, speech, -speech)])
    save(raw / "plain.wav", np.column_stack([speech[: 4 * RATE]] * 2))
    # The mean of the channels stands in for the recording, with its size and time, and gives the clips of version 2.
    stamp = save(raw / "flips.wav", np.column_stack([both.mean(1)] * 2)).stat()
    vcprep.slice(raw, out, voice=voice, jobs=1)
    os.utime(save(raw / "flips.wav", both), ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    vcprep.slice(raw, tmp_path / "fresh", voice=voice, jobs=1)
    for record in (dataset := Dataset(out)).sources.values():
        record.version = 2
    dataset.rewrite_records()
    assert kept_between(out, 7, 12, "flips.wav") == 0
    written_ns = (plain := next(out.glob("clips/**/plain-*.wav"))).stat().st_mtime_ns

    vcprep.slice(raw, out, jobs=1)
    assert kept_between(out, 7, 12, "flips.wav") > 4.5
    assert contents(out, "clips/**/*") == contents(tmp_path / "fresh", "clips/**/*")
    assert plain.stat().st_mtime_ns == written_ns

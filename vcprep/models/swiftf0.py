"""SwiftF0's network behind a faster front.

Its file computes three spectrograms as matrix products, which takes nearly as long as the network. FFTs give the same.
"""

import hashlib
import platform
from collections.abc import Callable
from functools import cache
from importlib.resources import files

import numpy as np

from vcprep.audio.spectra import rfft

RATE_HZ, HOP = 16000, 256
_KNOWN_SHA256 = "6385e8c2ebc3872e82c9ff5946228de44cd3be77a750ea53698b7dbfe94b0a22"  # of the file whose names these are
# For each spectrogram: its window, and the places and values of its filters. Then the three, stacked.
_FRONT = (("v41", "v123", "v124"), ("v161", "v241", "v242"), ("v262", "v342", "v343"))
_STACKED, _BANDS = "v352", 128
_CONTEXT_FRAMES = 7  # of the network, each way
_BLOCK_FRAMES = 320
_SILENT_PEAK = 1e-3  # on digital silence it outputs at random
_ANY_PITCH = {"fmin": np.array(0, np.float32), "fmax": np.array(np.inf, np.float32)}


def track(mono: np.ndarray) -> np.ndarray:
    """(samples,) float32 at 16 kHz -> (frames,) float32 in Hz, with 0 where unvoiced."""
    pitch_hz, confidence = _detector()(mono)
    return np.where(confidence >= 0.5, pitch_hz, 0).astype(np.float32)


@cache
def _detector() -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    model = files("swift_f0").joinpath("model.onnx").read_bytes()
    if hashlib.sha256(model).hexdigest() == _KNOWN_SHA256:
        return _Detector(model)
    from swift_f0 import SwiftF0

    whole = SwiftF0(threads=1, spin=False)
    return lambda mono: ((found := whole.detect(mono, RATE_HZ)).pitch_hz, found.confidence)


class _Detector:
    def __init__(self, model: bytes) -> None:
        from vcprep.models.onnx_file import OnnxFile
        from vcprep.models.store import onnx_session

        file = OnnxFile(model)
        self._spectrograms = []
        for window, places, values in (map(file.constant, names) for names in _FRONT):
            filters = np.zeros((places.max() // _BANDS + 1, _BANDS), np.float32)
            filters.flat[places] = values
            self._spectrograms.append((window, filters))
        file.begin_at(_STACKED, (1, len(_FRONT), _BANDS, "frames"))
        if platform.machine().lower() in ("x86_64", "amd64"):
            # There, ONNX Runtime convolves in blocks of 8 or 16 channels, and would unpack 12 after every layer.
            file.widen(12, 16)
        self._session = onnx_session(file.as_bytes())

    def __call__(self, mono: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count, margin = max(1, len(mono) // HOP), max(len(window) for window, _ in self._spectrograms)
        padded, found = np.pad(mono.astype(np.float32, copy=False), margin), np.empty((2, count))
        for start in range(0, count, _BLOCK_FRAMES):
            stop = min(start + _BLOCK_FRAMES, count)
            first, last = max(0, start - _CONTEXT_FRAMES), min(count, stop + _CONTEXT_FRAMES)
            stacked = np.empty((1, len(_FRONT), _BANDS, last - first), np.float32)
            for bands, (window, filters) in zip(stacked[0], self._spectrograms, strict=True):
                frames = np.lib.stride_tricks.sliding_window_view(padded[margin - len(window) // 2 :], len(window))
                magnitude = np.abs(rfft(frames[first * HOP : last * HOP : HOP] * window)[:, : len(filters)])
                np.log(filters.T @ magnitude.T + np.float32(1e-8), out=bands)
            outputs = self._session.run(["pitch", "confidence"], {_STACKED: stacked} | _ANY_PITCH)
            found[:, start:stop] = [output[0, start - first : stop - first] for output in outputs]
        peaks = np.abs(padded[margin : margin + count * HOP]).reshape(count, HOP).max(1)
        return found[0], np.where(peaks < _SILENT_PEAK, 0, found[1])

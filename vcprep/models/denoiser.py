"""DeepFilterNet3, on whole sequences. Its makers' library goes frame by frame, which is several times slower."""

import tarfile
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from vcprep.audio.spectra import rfft
from vcprep.models import store

RATE_HZ = 48000
_HOP, _FFT = 480, 960
_BANDS, _FILTERED_BINS, _ORDER, _LOOKAHEAD = 32, 96, 5, 2
_DECAY = 0.99  # of the running means, from one frame to the next
_WINDOW = np.sin(np.pi / 2 * np.sin(np.pi * (np.arange(_FFT) + 0.5) / _FFT) ** 2).astype(np.float32)


def denoise(mono: np.ndarray, *, sparing: bool = False) -> np.ndarray:
    """Denoise (samples,) float32 at 48 kHz, with no delay. `sparing` puts back voice that the model removed."""
    padded = np.pad(mono, (_HOP, -len(mono) % _HOP + (1 + _LOOKAHEAD) * _HOP))
    frames = np.lib.stride_tricks.sliding_window_view(padded, _FFT)[::_HOP]
    spectrum = (rfft(frames * _WINDOW) / _FFT).astype(np.complex64)
    gains, taps = _predict(spectrum)
    clean = spectrum[:-_LOOKAHEAD] * np.repeat(gains[_LOOKAHEAD:], np.diff(_band_edges()), axis=1)
    # The lowest bins are not scaled, but filtered across neighbouring frames, which can pass between harmonics.
    low = np.pad(spectrum[:, :_FILTERED_BINS], ((_ORDER - 1 - _LOOKAHEAD, 0), (0, 0)))
    clean[:, :_FILTERED_BINS] = sum(low[n : n + len(clean)] * taps[_LOOKAHEAD:, :, n] for n in range(_ORDER))
    if sparing:
        clean += _removed_voice(spectrum[:-_LOOKAHEAD] - clean, clean)
    halves = np.fft.irfft(clean * _FFT).astype(np.float32) * _WINDOW
    return (halves[:-1, _HOP:] + halves[1:, :_HOP]).reshape(-1)[: len(mono)]


def _removed_voice(removed: np.ndarray, clean: np.ndarray) -> np.ndarray:
    """Estimate the voice in what was removed: the excess over the pauses' noise, in bins where voice is left."""
    taken, left = np.abs(removed) ** 2, np.abs(clean) ** 2
    loudness = left.sum(1)
    noise = 2 * taken[loudness <= np.percentile(loudness, 40)].mean(0)
    around = np.pad(taken, ((2, 2), (0, 0)), mode="edge")
    excess = np.maximum(sum(around[shift : shift + len(taken)] for shift in range(5)) / 5 - noise, 0)
    return removed * (excess / (excess + noise + 1e-20) * left / (left + 0.1 * taken + 1e-20))


def _predict(spectrum: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(frames, 481) -> a gain for each band (frames, 32), and complex filters (frames, 96, 5)."""
    encoder, gain_decoder, filter_decoder = _sessions()
    edges, magnitude = _band_edges(), np.abs(spectrum)
    level_db = 10 * np.log10(np.add.reduceat(magnitude**2, edges[:-1], axis=1) / np.diff(edges) + 1e-10)
    levels = (level_db - _running_mean(level_db, np.linspace(-60, -90, _BANDS))) / 40
    usual = _running_mean(magnitude[:, :_FILTERED_BINS], np.linspace(1e-3, 1e-4, _FILTERED_BINS))
    low = spectrum[:, :_FILTERED_BINS] / np.sqrt(usual + 1e-20)
    inputs = {"feat_erb": levels[None, None], "feat_spec": np.stack([low.real, low.imag])[None]}
    names = ["emb", "c0", "e0", "e1", "e2", "e3"]
    hidden = dict(
        zip(names, encoder.run(names, {key: each.astype(np.float32) for key, each in inputs.items()}), strict=True)
    )
    (taps,) = filter_decoder.run(["coefs"], {"emb": hidden["emb"], "c0": hidden.pop("c0")})
    return gain_decoder.run(["m"], hidden)[0][0, 0], taps[0].view(np.complex64)


def _running_mean(values: np.ndarray, mean: np.ndarray) -> np.ndarray:
    means = (1 - _DECAY) * values
    for row in means:
        row += _DECAY * mean
        mean = row
    return means


@cache
def _band_edges() -> np.ndarray:
    """Return the bins at the bands' edges: evenly spaced on the ERB scale, but at least two bins apart."""
    corner_hz = 24.7 * 9.265
    hz = corner_hz * np.expm1(np.linspace(0, np.log1p(RATE_HZ / 2 / corner_hz), _BANDS + 1))
    edges = np.rint(hz * _FFT / RATE_HZ).astype(int)
    for lower, upper in pairwise(range(_BANDS + 1)):
        edges[upper] = max(edges[upper], edges[lower] + 2)
    edges[-1] += 1
    return edges


@cache
def _sessions() -> list[Any]:
    with tarfile.open(store.path_of(store.DENOISER)) as archive:
        graphs = {
            member.name.rpartition("/")[2]: file.read() for member in archive if (file := archive.extractfile(member))
        }
    return [store.onnx_session(graphs[f"{name}.onnx"]) for name in ("enc", "erb_dec", "df_dec")]

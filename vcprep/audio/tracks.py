"""Choose the audio track that has the voice, with no model: speech has a gliding pitch, and pauses around it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import av
import numpy as np

from vcprep.audio.blocks import samples_of, to_float
from vcprep.audio.container import is_decodable
from vcprep.audio.spectra import rfft
from vcprep.audio.wav import resample
from vcprep.errors import UnusableAudioError

_RATE_HZ, _WINDOW, _HOP = 8000, 320, 80
_SAMPLES, _SAMPLE_S = 30, 5
_LAGS = range(16, 134)  # 500 to 60 Hz
_HANN = np.hanning(_WINDOW).astype(np.float32)
_TAPER = np.correlate(_HANN, _HANN, "full")[_WINDOW - 1 :] / (_HANN @ _HANN)  # what the window takes from each lag
_RISES_DB = (0, 40)  # above the quiet nearby: a frame counts from not at all to fully, so a microphone beats a mix
_SOME_SHARE, _CLEAR_SHARE = 0.002, 0.012  # of the time. Unbroken speech has about 0.1.


def choose_track(container: Any, asked: int | None) -> tuple[int, str]:
    """Return the chosen track's index from 0, and a note for the user. `asked` counts from 1."""
    streams = list(container.streams.audio)
    listed = ", ".join(_described(streams, index) for index in range(len(streams)))
    if asked:
        if asked > len(streams) or not is_decodable(streams[asked - 1]):
            raise UnusableAudioError(f"it has no track {asked} that can be decoded; give --track one of: {listed}")
        return asked - 1, f"track {_described(streams, asked - 1)} of {len(streams)} is used, as --track says"
    scores, swings_db = _survey(container, streams)
    # Of tracks that are about alike, as a film's languages are, the first is the usual one.
    chosen = int(np.argmax(scores >= 0.85 * scores.max())) if scores.max() > _SOME_SHARE else int(swings_db.argmax())
    used = f"track {_described(streams, chosen)} of {len(streams)} is used"
    if scores[chosen] > max(_CLEAR_SHARE, 2.5 * np.delete(scores, chosen).max()):
        return chosen, f"{used}: it has the voice"
    if np.count_nonzero(swings_db) == 1:
        return chosen, f"{used}: the rest are silent"
    return chosen, f"{used}, but it is not clear which has the voice; choose with --track from: {listed}"


def _described(streams: Sequence[Any], index: int) -> str:
    tags = {name.lower(): value for name, value in streams[index].metadata.items()}
    words = [tags[name][:40] for name in ("title", "name", "language") if tags.get(name, "und") != "und"]
    return f"{index + 1} ({', '.join(words)})" if words else str(index + 1)


def _survey(container: Any, streams: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return each track's share of speech-like time, and how far its level swings: 0 in silence."""
    speech_s, sampled_s, swings_db = np.zeros((3, len(streams)))
    for stream, mono in _samples(container, list(filter(is_decodable, streams))):
        index = streams.index(stream)
        sampled_s[index] += len(mono) / _RATE_HZ
        if len(mono) > 4 * _WINDOW and mono.std() > 1e-4:
            speech_s[index] += speech_frames(mono) * _HOP / _RATE_HZ
            power = mono[: len(mono) // _WINDOW * _WINDOW].reshape(-1, _WINDOW).var(1)
            swings_db[index] += 1 + np.ptp(10 * np.log10(np.percentile(power, [10, 90]) + 1e-9))
    return speech_s / max(sampled_s.max(), 1e-3), swings_db


def _samples(container: Any, streams: Sequence[Any]) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield excerpts of a few seconds from each stream: all of a short file, and from all along a long one."""
    seconds, origin = (container.duration or 0) / 1e6, container.start_time or 0
    for number in range(_SAMPLES):
        frames: dict[Any, list[Any]] = defaultdict(list)
        with suppress(av.FFmpegError, EOFError):
            if seconds > _SAMPLES * _SAMPLE_S:
                container.seek(origin + int(1e6 * seconds * number / _SAMPLES))
            for packet in container.demux(streams):
                with suppress(av.FFmpegError):
                    (own := frames[packet.stream]).extend(packet.decode())
                    if own and len(own) * own[-1].samples > _SAMPLE_S * own[-1].sample_rate:
                        break
        for stream, own in frames.items():
            if alike := [
                each for each in own if (each.sample_rate, each.layout) == (own[0].sample_rate, own[0].layout)
            ]:
                block = to_float(np.concatenate([samples_of(frame) for frame in alike]))
                yield stream, resample(block[:, block.var(0).argmax()].copy(), own[0].sample_rate, _RATE_HZ)


def speech_frames(mono: np.ndarray) -> float:
    """Count the 10 ms frames of (samples,) at 8 kHz whose pitch glides, well above the quiet around them."""
    frames = np.lib.stride_tricks.sliding_window_view(mono, _WINDOW)[::_HOP]
    spectra = np.abs(rfft(frames * _HANN, 512))
    spectra *= np.minimum(1, np.arange(spectra.shape[1]) / 20) ** 2  # without rumble and hum
    level_db = 10 * np.log10((spectra**2).sum(1) + 1e-10)
    # Flattening the spectrum keeps one strong harmonic from passing for the pitch.
    correlation = np.fft.irfft(spectra**1.2)[:, : _LAGS.stop + 1]
    correlation /= correlation[:, :1] + 1e-20
    rows, lags = np.arange(len(frames)), _LAGS.start + correlation[:, _LAGS.start : _LAGS.stop].argmax(1)
    before, peak, after = (correlation[rows, lags + step] for step in (-1, 0, 1))
    fine = lags + np.clip(0.5 * (before - after) / (before - 2 * peak + after - 1e-9), -0.5, 0.5)
    steps = np.where((peak > 0.42 * _TAPER[lags])[1:], np.abs(np.diff(np.log(fine))), 1)
    runs = np.lib.stride_tricks.sliding_window_view(steps, 5)
    glides = (runs.max(1) < 0.05) & (np.median(runs, axis=1) > 0.006)  # notes are held, or leap
    return float(glides @ np.interp(level_db - np.percentile(level_db, 8), _RISES_DB, (0, 1))[3:-2])

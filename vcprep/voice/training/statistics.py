"""The means and standard deviations that the network takes from its training clips."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vcprep.voice.training.corpus import Corpus
from vcprep.voice.vocoder.frames import BANDS_HZ, ENVELOPE, LEVEL_DB, LOG_F0, VOICING, speech_sum

_SAMPLED_CLIPS = 300


@dataclass(frozen=True)
class Statistics:
    """The keys are the names of the network's buffers."""

    of_speakers: dict[int, dict[str, float | np.ndarray]]
    content_mean: np.ndarray
    scales: dict[str, np.ndarray]

    def apply(self, weights: dict[str, Tensor], *, is_new: bool) -> None:
        """Write the statistics into a state dict. The scales are set only once, since the weights depend on them."""
        for speaker, values in self.of_speakers.items():
            for name, value in values.items():
                weights[name][speaker] = torch.as_tensor(value)
        for name, array in ({"content_mean": self.content_mean} | (self.scales if is_new else {})).items():
            weights[name].copy_(torch.from_numpy(array))


def corpus_statistics(corpus: Corpus) -> Statistics:
    """Compute the statistics from a sample of each speaker's clips."""
    squares, means, spreads, of_speakers = [], [], [], {}
    speakers, amplitudes = np.unique(corpus.speakers), corpus.features.vocoder.amplitudes
    for speaker in speakers:
        own = np.flatnonzero(corpus.speakers == speaker)
        sample = []
        for clip in own[:: 1 + len(own) * len(speakers) // _SAMPLED_CLIPS]:
            content, frames = corpus.read(clip)
            sample.append(frames.reshape(-1, frames.shape[-1]).astype(np.float32))
            squares.append(np.square(content, dtype=np.float32).mean(0))
            uncentred = corpus.features.contents[0].load(corpus.digests[clip].decode())
            total, number = speech_sum(uncentred, sample[-1][:, LEVEL_DB])
            means.append(total / max(1, number))
        frames = np.concatenate(sample)
        voiced = frames[frames[:, VOICING] > 0.5, LOG_F0] if (frames[:, VOICING] > 0.5).any() else frames[:, LOG_F0]
        of_speakers[int(speaker)] = {
            "log_f0_median": float(np.median(voiced)),
            "log_f0_std": float(voiced.std()),
            "envelope_mean": frames[:, amplitudes].mean(0),
        }
        spreads.append(frames[:, amplitudes].std(0))
    spread = np.mean(spreads, 0)
    # Bands that the recordings do not reach lie still, and get next to no say in the loss.
    weights = np.where(spread[ENVELOPE] < 0.3, 0.05, np.where(BANDS_HZ < 8000, 1, 0.5))
    scales = {
        "content_std": np.sqrt(np.mean(squares, 0)) + 1e-3,
        "envelope_std": np.maximum(spread, 0.3),
        "band_weights": weights / weights.mean(),
    }
    return Statistics(of_speakers, np.mean(means, 0), scales)

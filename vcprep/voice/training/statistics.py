"""The means and spreads that a new network takes from its training clips."""

import numpy as np
import torch

from vcprep.voice.model.analysis import BANDS_HZ, ENVELOPE, LEVEL_DB, LOG_F0, VOICING, speech_sum
from vcprep.voice.model.network import Network
from vcprep.voice.training.corpus import Corpus

_SURVEYED_CLIPS = 300


def fit_statistics(network: Network, corpus: Corpus) -> None:
    """Set the network's scales from a sample of each speaker's clips."""
    squares, means, spreads = [], [], []
    speakers = np.unique(corpus.speakers)
    for speaker in speakers:
        own = np.flatnonzero(corpus.speakers == speaker)
        sample = []
        for clip in own[:: 1 + len(own) * len(speakers) // _SURVEYED_CLIPS]:
            content, frames = corpus.read(clip)
            sample.append(frames.reshape(-1, frames.shape[-1]).astype(np.float32))
            squares.append(np.square(content, dtype=np.float32).mean(0))
            total, number = speech_sum(
                corpus.stores.contents[0].load(corpus.digests[clip].decode()), sample[-1][:, LEVEL_DB]
            )
            means.append(total / max(1, number))
        frames = np.concatenate(sample)
        voiced = frames[frames[:, VOICING] > 0.5, LOG_F0] if (frames[:, VOICING] > 0.5).any() else frames[:, LOG_F0]
        network.log_f0_median[speaker], network.log_f0_std[speaker] = float(np.median(voiced)), float(voiced.std())
        network.envelope_mean[speaker] = torch.from_numpy(frames[:, ENVELOPE].mean(0))
        spreads.append(frames[:, ENVELOPE].std(0))
    spread = np.mean(spreads, 0)
    # Bands that the recordings do not reach lie still, and get next to no say in the loss.
    weights = np.where(spread < 0.3, 0.05, np.where(BANDS_HZ < 8000, 1, 0.5))
    for buffer, values in (
        (network.content_mean, np.mean(means, 0)),
        (network.content_std, np.sqrt(np.mean(squares, 0)) + 1e-3),
        (network.envelope_std, np.maximum(spread, 0.3)),
        (network.band_weights, weights / weights.mean()),
    ):
        buffer.copy_(torch.from_numpy(values))

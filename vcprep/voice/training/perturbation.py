"""Speaker perturbation: resynthesise the target's clips with other pitches, formants and noise.

The network gets their content features and must still predict the target's voice, so it cannot rely on the speaker
information that the encoder lets through.
"""

import math

import numpy as np

from vcprep.audio.loudness import block_powers, gain_to_reach
from vcprep.audio.spectra import rfft
from vcprep.models import pitch
from vcprep.voice.vocoder.frames import BANDS_HZ, ENVELOPE, LOG_F0, REFERENCE_LUFS
from vcprep.voice.vocoder.synthesis import Vocoder


def perturb(vocoder: Vocoder, frames: np.ndarray, digest: str, number: int) -> np.ndarray:
    """Resynthesise a clip at 16 kHz with another voice and microphone. The result depends only on the arguments."""
    random = np.random.default_rng([int(digest, 16), number])
    frames = frames.astype(np.float32)
    # Anywhere from a deep man's voice to a high woman's. A shorter throat tends to go with a higher pitch.
    shift = random.uniform(math.log(80), math.log(270)) - np.median(frames[:, LOG_F0])
    frames[:, LOG_F0] = np.clip(frames[:, LOG_F0] + shift, math.log(45), math.log(1500))
    formant_ratio = math.exp(np.clip(0.2 * shift, -0.2, 0.2) + random.normal(0, 0.05))
    bands = np.linspace(0, 9, len(BANDS_HZ))
    frames[:, ENVELOPE] += np.interp(bands, np.arange(10), random.normal(0, 0.45, 10))
    audio = vocoder.synthesise(frames, pitch.RATE_HZ, formant_ratio, seed=int(random.integers(2**31)))[:-1]
    audio *= np.float32(gain_to_reach(block_powers(audio, pitch.RATE_HZ), REFERENCE_LUFS))
    size = 2 ** (len(audio) - 1).bit_length()
    slope = (np.fft.rfftfreq(size, 1 / pitch.RATE_HZ) + 50) ** -random.uniform(0, 1)
    noise = np.fft.irfft(rfft(random.standard_normal(size).astype(np.float32)) * slope.astype(np.float32))[: len(audio)]
    return (audio + noise * audio.std() / noise.std() * 10 ** (-random.uniform(22, 55) / 20)).astype(np.float32)

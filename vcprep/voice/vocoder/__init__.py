"""The vocoders, by version. A model always uses the one that it was first trained with."""

from vcprep.voice.vocoder.aperiodicity import AperiodicityVocoder
from vcprep.voice.vocoder.coherence import CoherenceVocoder
from vcprep.voice.vocoder.synthesis import Vocoder

NEWEST = AperiodicityVocoder()
VOCODERS: dict[int, Vocoder] = {each.version: each for each in (CoherenceVocoder(), NEWEST)}

"""The vocoders. A model keeps the one that it was begun with."""

from vcprep.voice.vocoder.aperiodicity import AperiodicityVocoder
from vcprep.voice.vocoder.coherence import CoherenceVocoder
from vcprep.voice.vocoder.synthesis import Vocoder

NEWEST = AperiodicityVocoder()
VOCODERS: dict[int, Vocoder] = {each.version: each for each in (CoherenceVocoder(), NEWEST)}

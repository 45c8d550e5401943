"""Convert held-out clips and a stranger's speech with one checkpoint, and measure what comes out. All on the CPU."""

from collections.abc import Sequence
from importlib import resources
from pathlib import Path

import numpy as np
import soundfile

from vcprep.audio import wav
from vcprep.audio.probe import probe
from vcprep.audio.reader import scan_here
from vcprep.conversion import melody
from vcprep.conversion.converter import RATE_HZ, Converter
from vcprep.conversion.survey import Survey, survey
from vcprep.errors import VcprepError
from vcprep.models import filterbank, pitch, speaker
from vcprep.models.content import load_encoder
from vcprep.models.hub import EncoderSource
from vcprep.runtime.temporary import scratch_folder
from vcprep.trainers.scores import Scores

_HELD_OUT_S, _REFERENCE_S = 6, 24
_STRANGER_S, _STRANGER_SPEED = 12, 0.8  # slowed, the demo's voice is a deeper one that belongs to nobody
_LEVEL = 0.07  # RMS, about that of a clip
_DB = np.log(10) / 10  # in the filter bank's natural logarithm of power
_SPEECH_RANGE_DB, _HEARD_RANGE_DB = 25, 60


class Passage:
    """Speech to convert, with what its conversions are compared against."""

    def __init__(self, audio: np.ndarray) -> None:
        """`audio` is (samples,) at 16 kHz."""
        self.audio = _levelled(audio)
        self.bank = _bank(self.audio)
        self._survey: Survey | None = None

    def converted(self, converter: Converter, *, matches_pitch: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the conversion at 44.1 kHz, and the pitch track in Hz that it should have."""
        with scratch_folder() as scratch:
            wav.write_float32(path := scratch / "speech.wav", self.audio, pitch.RATE_HZ)
            scanned = scan_here(probe(path), scratch)
            self._survey = self._survey or survey(scanned, with_events=False)
            track_hz, pitch_map = self._survey.track_hz, melody.PitchMap(0.0)
            if matches_pitch and converter.pitch_range:
                (pitch_map,) = melody.match([track_hz], converter.pitch_range, in_key=False)
            with np.errstate(all="ignore"):
                audio = np.concatenate(list(converter.convert(scanned, self._survey, pitch_map)))
        if not np.isfinite(audio).all():
            raise VcprepError("what it makes is not sound")
        return _levelled(audio), np.exp(pitch_map.apply(np.log(np.maximum(track_hz, 1)))) * (track_hz > 0)


class Scorer:
    def __init__(
        self, held_out: Sequence[Path], reference: Sequence[Path], encoder: EncoderSource, *, has_speaker_model: bool
    ) -> None:
        """`held_out` and `reference` are clips of the person. Only their first seconds are read."""
        self.stranger, self._own = Passage(_stranger()), Passage(_joined(held_out, _HELD_OUT_S))
        self._encoder, self._has_speaker_model = load_encoder(encoder, "cpu"), has_speaker_model
        self._person = self._voice(_bank(_levelled(_joined(reference, _REFERENCE_S))))
        self._content = self._encoder.encode([self.stranger.audio])[0]

    def score(self, converter: Converter) -> tuple[Scores, np.ndarray]:
        """Return the scores, and the stranger's speech in this voice at 44.1 kHz."""
        sample, wanted_hz = self.stranger.converted(converter, matches_pitch=True)
        own = self._own.converted(converter, matches_pitch=False)[0]
        heard, own = (wav.resample(audio, RATE_HZ, pitch.RATE_HZ) for audio in (sample, own))
        voice = self._voice(_bank(heard))
        values = (
            voice @ self._person if self._has_speaker_model else np.exp(-np.std(voice - self._person)),
            words_kept(self._content, self._encoder.encode([heard])[0], _is_speech(self.stranger.bank)[::2]),
            pitch_followed(wanted_hz, pitch.track(heard)),
            fidelity(self._own.bank, _bank(own)),
        )
        return Scores(*(round(float(np.clip(value, 0, 1)), 4) for value in values)), sample

    def _voice(self, bank: np.ndarray) -> np.ndarray:
        """Return a speaker embedding of unit length; or, with no model for that, the average spectrum of the speech."""
        speech = bank[_is_speech(bank)]
        if not self._has_speaker_model:
            return np.asarray(speech.mean(0))
        mean = speaker.embed(np.array_split(bank, -(-len(bank) // speaker.LONGEST_FRAMES))).mean(0)
        return np.asarray(mean / np.linalg.norm(mean))


def words_kept(before: np.ndarray, after: np.ndarray, is_speech: np.ndarray) -> float:
    """The mean cosine between two content arrays (frames, dimensions), less their means, which hold the voice.

    Unlike a recogniser's error rate, it is steady on a few sentences and needs no decoding.
    """
    rows = np.flatnonzero(is_speech[: min(len(before), len(after))])
    a, b = (part - part.mean(0) for part in (before[rows].astype(np.float32), after[rows].astype(np.float32)))
    return float(np.mean((a * b).sum(1) / (np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1) + 1e-9)))


def pitch_followed(wanted_hz: np.ndarray, found_hz: np.ndarray) -> float:
    """The share of the voiced frames that are within a semitone of the wanted pitch."""
    rows = np.flatnonzero(wanted_hz[: len(found_hz)])
    return float(np.mean(np.abs(12 * np.log2(np.maximum(found_hz[rows], 1) / wanted_hz[rows])) < 1))


def fidelity(real: np.ndarray, made: np.ndarray) -> float:
    """Compare the filter banks of a real clip and its conversion: 1 if equal, halved by each 10 dB of mean error."""
    frames, floor = min(len(real), len(made)), real.max() - _HEARD_RANGE_DB * _DB
    error_db = np.abs(np.logaddexp(real[:frames], floor) - np.logaddexp(made[:frames], floor)).mean() / _DB
    return float(0.5 ** (error_db / 10))


def _stranger() -> np.ndarray:
    """Return the first sentences of the synthetic demo recording, up to a pause."""
    with (resources.files("vcprep") / "demo.opus").open("rb") as file, soundfile.SoundFile(file) as sound:
        rate, audio = sound.samplerate, sound.read((_STRANGER_S + 1) * sound.samplerate, "float32")
    tenths = np.square(audio).reshape(-1, rate // 10).mean(1)
    end = (len(tenths) - 20 + int(np.argmin(tenths[-20:]))) * rate // 10
    return wav.resample(audio[:end], round(rate * _STRANGER_SPEED), pitch.RATE_HZ)


def _joined(clips: Sequence[Path], seconds: float) -> np.ndarray:
    audio, wanted = np.zeros(0, np.float32), int(seconds * pitch.RATE_HZ)
    for path in clips:
        if len(audio) < wanted:  # half at most from each, so that no one clip decides
            audio = np.append(audio, _levelled(wav.read_clip(path, pitch.RATE_HZ)[: wanted // min(2, len(clips))]))
    return audio[:wanted]


def _levelled(audio: np.ndarray) -> np.ndarray:
    return audio * np.float32(_LEVEL / max(float(audio.std(dtype=np.float64)), 1e-6))


def _bank(audio: np.ndarray) -> np.ndarray:
    return filterbank.filterbank(filterbank.frames_of(audio))


def _is_speech(bank: np.ndarray) -> np.ndarray:
    levels = np.logaddexp.reduce(bank, axis=1)
    return np.asarray(levels >= np.percentile(levels, 95) - _SPEECH_RANGE_DB * _DB)

"""Write one span as a clip file: cleaned if it needs that, faded, resampled and levelled."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vcprep.audio import wav
from vcprep.audio.loudness import block_powers
from vcprep.audio.normalize import fade_edges, level
from vcprep.audio.reader import Mono
from vcprep.dataset import names
from vcprep.dataset.clip_files import write_clip
from vcprep.dataset.records import Clip, LeftOut, SliceSettings, Turn
from vcprep.dataset.staging import STAGED
from vcprep.sources.source import Source
from vcprep.stages.cut.spans import Span

if TYPE_CHECKING:
    from vcprep.stages.enhance.denoising import Cleaned

_NO_TURN = Turn(0, 0)
CONTEXT_S = 1  # cleaning reads this much on either side of a clip


@dataclass(frozen=True)
class Renderer:
    root: Path
    settings: SliceSettings
    source: Source
    limits: tuple[int, int]  # the frames that can be read
    is_staged: bool = False  # its clips wait until their record is written
    was_cleaned: bool = False  # the input is a clip of a gone recording, and was cleaned already

    def left_out_as(self, span: Span) -> LeftOut | None:
        if not span.turn:
            return "no-voice" if self.settings.needs_diarization else None
        return None if span.turn.is_wanted else "overlap" if span.turn.is_overlap else "other-speaker"

    def write(self, mono: Mono, spans: Sequence[Span], gain: float | None) -> list[Clip]:
        """Write the clips. `gain` is the whole recording's, or None to bring each clip to the target."""
        return [self._write_one(mono, span, gain) for span in spans]

    def measure(self, mono: Mono, spans: Sequence[Span]) -> np.ndarray:
        """Return the clips' loudness blocks, from which a whole recording's gain follows."""
        shaped = (self._shape(mono.read(span.start, span.end), mono.info.sample_rate) for span in spans)
        return np.concatenate([block_powers(samples, self.settings.sample_rate) for samples in shaped])

    def _shape(self, samples: np.ndarray, source_hz: int) -> np.ndarray:
        rate = self.settings.sample_rate
        samples -= np.float32(np.einsum("n->", samples) / len(samples))  # einsum adds fastest
        fade_edges(samples, source_hz)
        return wav.resample(samples, source_hz, rate)[: int(self.settings.max_seconds * rate)]

    def _write_one(self, mono: Mono, span: Span, gain: float | None) -> Clip:
        source_hz, rate = mono.info.sample_rate, self.settings.sample_rate
        recorded = mono.read(span.start, span.end)
        clipped_share, turn = _clipped_share(recorded), span.turn or _NO_TURN
        cleans = self.settings.clean and not self.was_cleaned and not self.left_out_as(span)
        cleaned = self._cleaned(mono, span) if cleans else None
        samples = self._shape(cleaned.samples if cleaned else recorded, source_hz)
        done = level(samples, rate, target_lufs=self.settings.lufs) if gain is None else level(samples, rate, gain=gain)
        start_s, end_s = span.start / source_hz, span.end / source_hz
        identifier = names.clip_id(self.source.key, self.source.name, start_s)
        speaker = turn.speaker or self.source.speaker
        path = names.clip_path(identifier, speaker, self.source.key, start_s)
        clip = Clip(
            id=identifier,
            path=path,
            speaker=speaker,
            source=self.source.name,
            start=round(start_s, 6),
            end=round(end_s, 6),
            duration=round(len(done.samples) / rate, 6),
            lufs=round(done.lufs, 2),
            peak_limited=done.peak_limited,
            gain_db=round(done.gain_db, 2),
            declicked=done.declicked,
            clipped_share=round(clipped_share, 5),
            digest=write_clip(self.root, f"{STAGED}/{path}" if self.is_staged else path, done.samples, rate),
            bytes=wav.HEADER_BYTES + done.samples.nbytes,
            heard_as=turn.heard_as,
            voice_in_doubt=turn.in_doubt or None,
            left_out_as=self.left_out_as(span) or too_short(end_s - start_s, self.settings),
        )
        if self.source.vocals:
            clip.cleaned = ["separated"]
        if cleaned:
            from vcprep.stages.enhance.denoising import keep_uncleaned

            clip.cleaned = [*(clip.cleaned or ()), *cleaned.steps]
            keep_uncleaned(self.root, clip, recorded, source_hz)
        return clip

    def _cleaned(self, mono: Mono, span: Span) -> "Cleaned | None":
        from vcprep.stages.enhance.denoising import clean

        reach = CONTEXT_S * mono.info.sample_rate
        first, stop = max(self.limits[0], span.start - reach), min(self.limits[1], span.end + reach // 10)
        return clean(mono.read(first, stop), slice(span.start - first, span.end - first), mono.info.sample_rate)


def too_short(seconds: float, settings: SliceSettings) -> LeftOut | None:
    return "too-short" if seconds < (settings.min_seconds or 0) else None


def _clipped_share(samples: np.ndarray) -> float:
    """The share of samples within half a percent of the highest or lowest, beyond what a smooth crest puts there."""
    flat = 0
    highest, lowest = samples.max(), samples.min()
    for extreme, is_near in ((highest, samples > 0.9 * highest), (lowest, samples < 0.9 * lowest)):
        near = samples[np.flatnonzero(is_near)]  # for so few, twice as fast as the mask itself
        on_top = int(np.count_nonzero(np.abs(near) >= 0.995 * abs(extreme)))
        # A sine spends 0.29 times as long on the top half percent as on the rest of the top tenth.
        flat += max(0, on_top - 2 - len(near) // 3)
    return flat / len(samples)

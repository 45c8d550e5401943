"""The two passes of `convert` over its recordings, and what they report."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from vcprep.audio import wav
from vcprep.audio.probe import probe
from vcprep.audio.reader import scan_here
from vcprep.conversion import melody, songs
from vcprep.conversion.converter import RATE_HZ, Converter
from vcprep.conversion.level import as_loud_as
from vcprep.conversion.outputs import Writing, write_sound
from vcprep.conversion.survey import Survey, survey
from vcprep.errors import UnusableAudioError
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context, Meter
from vcprep.runtime.temporary import scratch_folder
from vcprep.sources.opening import probe_source
from vcprep.sources.source import Source, blame_file

_LISTED = 10


@dataclass(frozen=True)
class Converted:
    source: str
    output: str
    seconds: float
    semitones: float
    sung: bool


@dataclass(frozen=True)
class Unconverted:
    source: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class ConvertResult:
    speaker: str
    files: list[Converted]
    problems: list[Unconverted]

    def __str__(self) -> str:
        lines = [
            f"{row.output}  ({wording.span(row.seconds)}, pitch {row.semitones:+.1f} semitones"
            f"{': singing, so whole octaves' if row.sung else ''})"
            for row in self.files[:_LISTED]
        ]
        lines += [f"{row.source}: {row.reason}" for row in self.problems]
        return "\n".join([*lines, f"{wording.count(len(self.files), 'file')} converted to {self.speaker}."])


@dataclass(frozen=True)
class _Take:
    """A recording after the first pass."""

    recording: Source
    target: Path
    seconds: float
    voice_file: Path | None  # with --separate
    survey: Survey
    sung: bool


@dataclass(frozen=True)
class ConversionJob:
    context: Context
    converter: Converter
    writing: Writing
    result: ConvertResult
    separator_weights: Path | None
    hears_events: bool
    voices: Path  # where separated voices wait for the second pass

    def convert_all(self, targets: list[tuple[Source, Path]], transpose: float | None) -> None:
        """Analyse every recording, then convert each: they share one pitch shift."""
        takes: list[_Take] = []
        with self.context.progress("Separating" if self.separator_weights else "Listening", len(targets)) as meter:
            for number, (recording, target) in enumerate(targets):
                with self._noting_problems(recording):
                    takes.append(self._survey(recording, target, self.voices / f"{number}.wav", meter))
                self._advance(meter, number + 1 - meter.done)
        if not takes:
            return
        pitch_maps = [melody.PitchMap(transpose)] * len(takes) if transpose is not None else self._match(takes)
        if self.separator_weights and pitch_maps[0].semitones % 12:
            self.context.warn("The voice is moved by other than whole octaves, and the band is not.")
        with self.context.progress("Converting", sum(take.seconds for take in takes)) as meter:
            for take, pitch_map in zip(takes, pitch_maps, strict=True):
                try:
                    with self._noting_problems(take.recording):
                        self._convert(take, pitch_map, meter, sung=take.sung and transpose is None)
                except OSError as error:
                    if error.errno in files.DISK_FULL or len(targets) == 1:
                        raise
                    self._note(take.recording, f"{take.target} cannot be written: {error.strerror}")

    def _survey(self, recording: Source, target: Path, voice_file: Path, meter: Meter) -> _Take:
        with scratch_folder() as scratch:
            scanned = scan_here(probe_source(recording), scratch)
            for note in scanned.notes:
                self.context.say(f"{recording.name}: {note}.")
            if (seconds := scanned.frames / scanned.mono.info.sample_rate) < 0.05:
                raise UnusableAudioError(f"too short: {seconds:.2f} s")
            if weights := self.separator_weights:
                songs.write_voice(
                    voice_file, scanned, scratch, weights, self.converter.device, partial(self._advance, meter)
                )
                scanned = scan_here(probe(voice_file), scratch / "voice")
            found = survey(scanned, with_events=self.hears_events)
        if found.has_music and not weights:
            self.context.warn(
                f"{recording.name} has music in it, which would come out garbled. Add --separate to keep the band."
            )
        sung = melody.may_be_song(found.track_hz, found.events)
        return _Take(recording, target, seconds, voice_file if weights else None, found, sung)

    def _match(self, takes: list[_Take]) -> list[melody.PitchMap]:
        if not self.converter.pitch_range:
            self.context.say("This model does not say how high its voice is, so the pitch stays. --transpose moves it.")
            return [melody.PitchMap(0.0)] * len(takes)
        song = next((take.recording.name for take in takes if take.sung), None)
        if song and not all(take.sung for take in takes):
            self.context.say(
                f"{song} may be singing, so the whole folder is moved by whole octaves. To bring the speech "
                "nearer to the voice's own pitch, convert the songs apart, or give --transpose."
            )
        in_key = bool(song or self.separator_weights)
        return melody.match([take.survey.track_hz for take in takes], self.converter.pitch_range, in_key=in_key)

    def _convert(self, take: _Take, pitch_map: melody.PitchMap, meter: Meter, *, sung: bool) -> None:
        def as_pcm(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
            for block in blocks:
                yield wav.to_pcm16(block)
                self._advance(meter, len(block) / RATE_HZ)

        files.require_space(take.target.parent, 2 * RATE_HZ * take.seconds, f"Converting {take.recording.name}")
        with scratch_folder() as scratch:
            scanned = scan_here(probe_source(take.recording), scratch)
            voice = scan_here(probe(take.voice_file), scratch / "voice") if take.voice_file else scanned
            blocks = as_loud_as(self.converter.convert(voice, take.survey, pitch_map), voice)
            if take.voice_file:
                blocks = as_loud_as(songs.with_band(blocks, scanned, voice), scanned)
            with self.writing(take.target) as file:
                write_sound(file, take.target, as_pcm(blocks), RATE_HZ, take.seconds)
        name, seconds, semitones = take.recording.name, round(take.seconds, 2), round(pitch_map.semitones, 2)
        self.result.files.append(Converted(name, str(take.target), seconds, semitones, sung))
        if scanned.shortfall:
            self._note(take.recording, f"{scanned.shortfall}; that much was converted")

    def _advance(self, meter: Meter, amount: float) -> None:
        meter.advance(amount)
        self.context.check()

    @contextmanager
    def _noting_problems(self, recording: Source) -> Iterator[None]:
        try:
            yield
        except UnusableAudioError as error:
            self._note(recording, blame_file(error, recording))

    def _note(self, recording: Source, reason: str) -> None:
        self.result.problems.append(Unconverted(recording.name, reason))

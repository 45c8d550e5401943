"""The two passes of `convert` over its recordings, and what they report."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from vcprep.audio.probe import probe
from vcprep.audio.reader import scan_here
from vcprep.conversion import melody, songs
from vcprep.conversion.channels import Stream, balance, stream_of
from vcprep.conversion.converter import RATE_HZ, Converter
from vcprep.conversion.formats import choose_encoding, write_sound
from vcprep.conversion.level import as_loud_as, limited
from vcprep.conversion.outputs import Writing
from vcprep.conversion.progress import Entry, Progress
from vcprep.conversion.survey import Survey, survey
from vcprep.errors import UnusableAudioError
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context, Meter
from vcprep.runtime.names import fingerprint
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
    note: str | None = None  # on what the output could not keep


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
        for note, count in Counter(row.note for row in self.files if row.note).items():
            first = next(row.source for row in self.files if row.note == note)
            lines.append(f"{first}{f' and {count - 1:,} more' * (count > 1)}: {note}.")
        lines += [f"{row.source}: {row.reason}" for row in self.problems]
        return "\n".join([*lines, f"{wording.count(len(self.files), 'file')} converted to {self.speaker}."])


@dataclass(frozen=True)
class _Take:
    """A recording after the first pass."""

    recording: Source
    target: Path
    key: str  # as in `Entry`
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
    sample_rate: int | None
    progress: Progress
    recipe: str  # the model, and the options that shape the sound

    def convert_all(self, targets: list[tuple[Source, Path]], transpose: float | None) -> None:
        """Analyse every recording, then convert each: they share one pitch shift. What is done already stays."""
        by_key, entries = {self._key(*pair): pair for pair in targets}, self.progress.entries
        among = fingerprint(" ".join(by_key), 16)
        is_matched = all(key in entries and entries[key].among == among for key in by_key)
        takes = self._survey_all(
            {k: pair for k, pair in by_key.items() if not (is_matched and self._is_done(k, pair[1]))}
        )
        if not (is_matched and all(entries[take.key].pitch_map for take in takes)):
            takes += self._survey_all(
                {k: pair for k, pair in by_key.items() if is_matched and self._is_done(k, pair[1])}
            )
            self._plan(takes, list(by_key), among, transpose)
        takes = [take for take in takes if not self._is_done(take.key, take.target)]
        due, unwritten = {take.key for take in takes}, set[str]()
        if done := sum(key not in due and entries[key].checksum is not None for key in by_key):
            self.context.say(f"{wording.count(done, 'file')} converted earlier, with the same pitch shift.")
        with self.context.progress("Converting", sum(take.seconds for take in takes)) as meter:
            for take in takes:
                unwritten.add(take.key)
                try:
                    with self._noting_problems(take.recording):
                        self._convert(take, meter)
                        unwritten.remove(take.key)
                except OSError as error:
                    if error.errno in files.DISK_FULL or len(targets) == 1:
                        raise
                    self._note(take.recording, f"{take.target} cannot be written: {error.strerror}")
        for key, (recording, target) in by_key.items():
            if key not in unwritten:
                self._report(recording, target, entries[key])

    def _key(self, recording: Source, target: Path) -> str:
        return fingerprint(repr((self.recipe, recording.name, recording.bytes, recording.modified_ns, target.name)), 16)

    def _is_done(self, key: str, target: Path) -> bool:
        checksum = self.progress.entries[key].checksum
        return checksum is not None and target.is_file() and files.checksum(target) == checksum

    def _survey_all(self, by_key: dict[str, tuple[Source, Path]]) -> list[_Take]:
        takes: list[_Take] = []
        with self.context.progress("Separating" if self.separator_weights else "Listening", len(by_key)) as meter:
            for number, (key, (recording, target)) in enumerate(by_key.items()):
                with self._noting_problems(recording):
                    takes.append(self._survey(recording, target, key, meter))
                self._advance(meter, number + 1 - meter.done)
        return takes

    def _plan(self, takes: list[_Take], keys: list[str], among: str, transpose: float | None) -> None:
        """Choose the pitch maps and store them. An output that was made with the same map counts as done."""
        pitch_maps = (
            self._match(takes) if takes and transpose is None else [melody.PitchMap(transpose or 0)] * len(takes)
        )
        if self.separator_weights and takes and pitch_maps[0].semitones % 12:
            self.context.warn("The voice is moved by other than whole octaves, and the band is not.")
        planned = {key: Entry(key, among) for key in keys}
        for take, pitch_map in zip(takes, pitch_maps, strict=True):
            trained_on = self.converter.pitch_range if take.sung else None
            if trained_on and (warning := melody.range_warning(take.survey.track_hz, pitch_map.semitones, trained_on)):
                self.context.warn(f"{take.recording.name} {warning}")
            old = self.progress.entries.get(take.key)
            entry = old if old and old.pitch_map == pitch_map else Entry(take.key, among, pitch_map)
            planned[take.key] = replace(entry, among=among, sung=take.sung and transpose is None)
        self.progress.add(*planned.values())

    def _survey(self, recording: Source, target: Path, key: str, meter: Meter) -> _Take:
        voice_file = self.progress.voice_file(key)
        with scratch_folder() as scratch:
            scanned = scan_here(probe_source(recording), scratch)
            for note in scanned.notes:
                self.context.say(f"{recording.name}: {note}.")
            if (seconds := scanned.frames / scanned.mono.info.sample_rate) < 0.05:
                raise UnusableAudioError(f"too short: {seconds:.2f} s")
            if weights := self.separator_weights:
                if not voice_file.exists():
                    advance = partial(self._advance, meter)
                    songs.write_voice(voice_file, scanned, scratch, weights, self.converter.device, advance)
                scanned = scan_here(probe(voice_file), scratch / "voice")
            found = survey(scanned, with_events=self.hears_events)
        if found.has_music and not weights:
            self.context.warn(
                f"{recording.name} has music in it, which would come out garbled. Add --separate to keep the band."
            )
        sung = melody.may_be_song(found.track_hz, found.events)
        return _Take(recording, target, key, seconds, voice_file if weights else None, found, sung)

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

    def _convert(self, take: _Take, meter: Meter) -> None:
        entry = self.progress.entries[take.key]
        assert entry.pitch_map
        with scratch_folder() as scratch:
            scanned = scan_here(probe_source(take.recording), scratch)
            voice = scan_here(probe(take.voice_file), scratch / "voice") if take.voice_file else scanned
            encoding = choose_encoding(scanned.mono.info, scanned.frames, take.target, self.sample_rate)
            files.require_space(take.target.parent, encoding.most_bytes, f"Converting {take.recording.name}")
            channels, rate = encoding.channels, encoding.sample_rate
            blocks = as_loud_as(self.converter.convert(voice, take.survey, entry.pitch_map), voice)
            new, gains = Stream((block[:, None] for block in blocks), 1, RATE_HZ, rate), balance(voice, channels)
            mix, old = stream_of(scanned, channels, rate), stream_of(voice, channels, rate)

            def mixed(frames: int) -> np.ndarray:
                sound = new.take(frames) * gains
                self._advance(meter, frames / rate)
                return sound + mix.take(frames) - old.take(frames) if take.voice_file else sound

            with self.writing(take.target) as file:
                write_sound(file, take.target, limited(mixed, encoding.frames), encoding)
        done = replace(entry, checksum=files.checksum(take.target), seconds=take.seconds, shortfall=scanned.shortfall)
        self.progress.add(replace(done, note="; ".join(encoding.notes) or None))
        self.progress.voice_file(take.key).unlink(missing_ok=True)

    def _report(self, recording: Source, target: Path, entry: Entry) -> None:
        if entry.pitch_map and entry.checksum is not None:
            seconds, semitones = round(entry.seconds, 2), round(entry.pitch_map.semitones, 2)
            self.result.files.append(Converted(recording.name, str(target), seconds, semitones, entry.sung, entry.note))
        if entry.shortfall:
            self._note(recording, f"{entry.shortfall}; that much was converted")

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

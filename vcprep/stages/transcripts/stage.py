"""Bring the texts up to date: with the model for clips that need it, and without it for everything else."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property, partial

from vcprep.dataset.captions import captions_journal
from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.features import FeatureSet
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip
from vcprep.errors import ModelError, UsageError
from vcprep.models.words.source import WhisperSource, default_model, find_whisper
from vcprep.runtime.context import Context
from vcprep.runtime.machine.limits import memory_bytes
from vcprep.stages.transcripts.asr import POOLED_S, AsrWorkers, asr_workers
from vcprep.stages.transcripts.choosing import Entry, Texts
from vcprep.stages.transcripts.corrections import add_corrections, correction, corrections_journal
from vcprep.stages.transcripts.given import TEXT_COLUMNS, cell_of
from vcprep.stages.transcripts.languages import as_whisper_knows, checked_language, code_of, name_of
from vcprep.stages.transcripts.records import HeardWords, read_setup, setup_file, texts_journal, words_set, write_setup
from vcprep.stages.transcripts.sheet import SHEET, take_in_sheet, write_sheet
from vcprep.stages.transcripts.timings import ensure_timings


def ensure_texts(context: Context, dataset: Dataset) -> None:
    """Update texts.jsonl and the sheet from what is stored, with no model. The caller holds the lock for writing."""
    take_in_sheet(context, dataset, strict=False)
    journal = texts_journal(dataset)
    inputs = (journal.path, setup_file(dataset), captions_journal(dataset).path, corrections_journal(dataset).path)
    if not any(path.exists() for path in inputs) and not any(record.columns for record in dataset.sources.values()):
        return
    rows = [(entry.clip, entry.record) for entry in Texts(dataset).entries()]
    if (records := [record for _, record in rows if record.text_from or record.text_doubt]) != list(journal.read()):
        journal.rewrite(records)
        dataset.changed = True
    if records or (dataset.root / SHEET).exists():
        kept = {clip.id for clip in kept_clips(dataset)}
        write_sheet(context, dataset, [row for row in rows if row[0].id in kept])


def accept_texts(context: Context, dataset: Dataset, clips: Sequence[Clip]) -> int:
    """Store these clips' doubtful text as the user's corrections, and return how many had any."""
    if not clips:
        return 0
    ensure_texts(context, dataset)
    ids = {clip.id for clip in clips}
    texts = {each.id: each.text for each in texts_journal(dataset).read() if each.id in ids and each.text_doubt}
    new = [
        correction(record, clip.start, clip.end, text)
        for record in dataset.sorted_sources()
        for clip in record.clips
        if (text := texts.get(clip.id))
    ]
    add_corrections(dataset, new)
    return len(new)


def has_given_text(dataset: Dataset) -> bool:
    cells = (cell_of(record, TEXT_COLUMNS) for record in dataset.sources.values())
    return any(cells) or any(True for _ in captions_journal(dataset).read())


def ensure_words(
    context: Context,
    dataset: Dataset,
    model: str | None = None,
    language: str | None = None,
    *,
    needs_language: bool,
    only_checks: bool = False,
) -> int:
    """Run Whisper on the kept clips whose text has to be made or checked, and return how many those were."""
    with ExitStack() as stack:
        run = _AsrRun(context, dataset, stack, model, only_checks)
        if language is not None:
            run.setup.language = checked_language(language)
        if model or (run.setup.model and language):  # refuse a wrong one even if there is nothing to transcribe
            run.whisper()
        write_setup(dataset, run.setup)
        try:
            run.find_languages(needs_language)
            while run.transcribe():  # a sample that fails calls for the rest
                pass
        except _NoModelError as error:
            wanted = run.wanted(Texts(dataset))
            if not all(entry.has_own_text or entry.asr for entry in wanted) and not only_checks:
                raise ModelError(str(error)) from None
            run.setup.lacks_model = True
            write_setup(dataset, run.setup)
            context.warn(f"The text cannot be checked against the sound, nor its language found. {error}")
    ensure_timings(context, dataset)
    return run.heard


class _NoModelError(ModelError):
    """Whisper could not be found or downloaded."""


class _AsrRun:
    """The model and its workers, which are started only if there is something to transcribe."""

    def __init__(
        self, context: Context, dataset: Dataset, stack: ExitStack, model: str | None, only_checks: bool
    ) -> None:
        self._context, self._dataset, self._stack = context, dataset, stack
        self._model, self._only_checks, self.setup, self.heard = model, only_checks, read_setup(dataset), 0
        self._tried: set[tuple[str, str]] = set()
        self._source: WhisperSource | None = None

    def whisper(self) -> WhisperSource:
        """Find or download the model at the first call, and record it as the dataset's."""
        if self._source:
            return self._source
        context, setup = self._context, self.setup
        try:
            name = self._model or setup.model or default_model(context.device(), memory_bytes()[0])
            source = find_whisper(context, name)
        except ModelError as error:
            raise _NoModelError(str(error)) from None
        if setup.language and not (as_whisper_knows(setup.language, source.languages) or has_given_text(self._dataset)):
            raise UsageError(
                f"{source.name} does not know the language {setup.language!r}. Give another --model, or --language "
                f"with one of: {', '.join(sorted(source.languages))}."
            )
        if source.key != setup.model_key:
            setup.speakers = {}
        setup.model, setup.model_key = source.name, source.key
        setup.misses_silence, setup.lacks_model = source.misses_silence, False
        write_setup(self._dataset, setup)
        self._source = source
        return source

    @cached_property
    def _workers(self) -> AsrWorkers:
        clips = len(kept_clips(self._dataset))
        return self._stack.enter_context(asr_workers(self._context, self._dataset, self.whisper(), clips))

    def wanted(self, texts: Texts) -> list[Entry]:
        return [entry for entry in texts.entries() if self._needs_asr(texts, entry)]

    def _needs_asr(self, texts: Texts, entry: Entry) -> bool:
        has_cues = any(each.captions.cues for each in texts.subtitles.get(entry.source.source, ()))
        return entry.needs_asr and (not self._only_checks or bool(entry.given) or has_cues)

    def find_languages(self, for_all: bool) -> None:
        if not self._language_samples(for_all):
            return
        self.whisper()  # another model decides afresh
        samples, setup = self._language_samples(for_all), self.setup
        setup.speakers = dict(sorted((setup.speakers | self._workers.find_languages(samples)).items()))
        write_setup(self._dataset, setup)
        for speaker in list(samples)[:10]:
            found = setup.speakers[speaker]
            self._context.say(
                f"{speaker} speaks {name_of(found.language)}, {found.likelihood:.0%} sure from "
                f"{found.seconds:.0f} s. If not, give --language."
            )

    def _language_samples(self, for_all: bool) -> dict[str, list[Clip]]:
        """Pick evenly spread clips of each speaker whose language is needed, and unknown or found from little."""
        texts, known, kept = Texts(self._dataset), self.setup.speakers, {c.id for c in kept_clips(self._dataset)}
        own: dict[str, list[Clip]] = defaultdict(list)
        for record in self._dataset.sorted_sources():
            for clip in () if texts.given_language(record) else record.clips:
                own[clip.speaker] += [clip] * (clip.id in kept)
        samples = {}
        for speaker, clips in sorted(own.items()):
            seconds = sum(clip.duration for clip in clips)
            if clips and (speaker not in known or known[speaker].seconds < min(seconds, POOLED_S) / 2):
                samples[speaker] = clips[:: max(1, int(seconds / POOLED_S))]
        needed = samples if for_all or not samples else {entry.clip.speaker for entry in self.wanted(texts)}
        return {speaker: clips for speaker, clips in samples.items() if speaker in needed}

    def _due(self) -> dict[str, list[Clip]]:
        """Return the clips that still need transcribing, by language."""
        needing: dict[str, list[Clip]] = defaultdict(list)
        for entry in self.wanted(texts := Texts(self._dataset)):
            code = code_of(texts.language(entry.source, entry.clip) or "")
            if code and (code, entry.clip.digest) not in self._tried:
                needing[code].append(entry.clip)
        stores = {code: words_set(self._dataset.root, self.setup.model_key or "", code) for code in needing}
        return {code: todo for code, clips in needing.items() if (todo := stores[code].missing(clips))}

    def transcribe(self) -> bool:
        """Transcribe the clips that are due, and return whether there were any."""
        key, todo = self.setup.model_key, self._due()
        if not todo:
            return False
        if (source := self.whisper()).key != key:  # the model under that name has changed
            self.find_languages(False)
            todo = self._due()
        seconds = {clip.digest: clip.duration for clips in todo.values() for clip in clips}
        with self._context.progress("Transcribing", sum(seconds.values())) as meter:

            def record(store: FeatureSet[HeardWords], records: list[HeardWords]) -> None:
                store.journal.append(records)
                store.note_written(records)
                meter.advance(sum(seconds[each.digest] for each in records))

            for code, clips in todo.items():
                store = words_set(self._dataset.root, source.key, code)
                self._workers.transcribe(store, code, clips, partial(record, store))
                store.prune(self._dataset.clips())
                self._tried |= {(code, clip.digest) for clip in clips}
        self.heard += len(seconds)
        return True

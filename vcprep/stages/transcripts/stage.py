"""Bring the texts up to date: with the model for clips that need it, and without it for everything else."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial

from vcprep.dataset.captions import captions_journal
from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.features import FeatureSet
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip
from vcprep.models.words.source import WhisperSource, default_model, find_whisper
from vcprep.runtime.context import Context
from vcprep.runtime.machine.limits import memory_bytes
from vcprep.stages.transcripts.choosing import Texts
from vcprep.stages.transcripts.corrections import add_corrections, correction, corrections_journal
from vcprep.stages.transcripts.languages import as_whisper_knows, checked_language, code_of, name_of
from vcprep.stages.transcripts.listening import POOLED_S, Listeners, listeners
from vcprep.stages.transcripts.records import HeardWords, read_setup, setup_file, texts_journal, words_set, write_setup
from vcprep.stages.transcripts.sheet import SHEET, take_in_sheet, write_sheet


def ensure_texts(context: Context, dataset: Dataset) -> None:
    """From what is known already; it loads no model. The caller holds the lock for writing."""
    take_in_sheet(context, dataset, strict=False)
    journal = texts_journal(dataset)
    inputs = (journal.path, setup_file(dataset), captions_journal(dataset).path, corrections_journal(dataset).path)
    if not any(path.exists() for path in inputs) and not any(record.columns for record in dataset.sources.values()):
        return
    rows = list(Texts(dataset).records())
    if (records := [record for _, record in rows if record.text_from or record.text_doubt]) != list(journal.read()):
        journal.rewrite(records)
        dataset.changed = True
    if records or (dataset.root / SHEET).exists():
        kept = {clip.id for clip in kept_clips(dataset)}
        write_sheet(context, dataset, [row for row in rows if row[0].id in kept])


def accept_texts(context: Context, dataset: Dataset, clips: Sequence[Clip]) -> int:
    """Doubtful text of these clips becomes the user's own. Returns how many had any."""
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


def ensure_words(
    context: Context, dataset: Dataset, model: str | None = None, language: str | None = None, *, needs_language: bool
) -> int:
    """Let Whisper hear the kept clips that have no other text. Returns how many it heard."""
    setup = read_setup(dataset)
    if language is not None:
        setup.language = checked_language(language)

    @cache
    def whisper() -> WhisperSource:
        source = find_whisper(context, model or setup.model or default_model(context.device(), memory_bytes()[0]))
        if setup.language:
            as_whisper_knows(setup.language, source.languages, source.name)
        if source.key != setup.model_key:
            setup.speakers = {}
        setup.model, setup.model_key = source.name, source.key
        write_setup(dataset, setup)
        return source

    if model or (setup.model and language):
        whisper()
    write_setup(dataset, setup)
    kept = kept_clips(dataset)
    with ExitStack() as stack:

        @cache
        def workers() -> Listeners:
            return stack.enter_context(listeners(context, dataset, whisper(), len(kept)))

        if _language_samples(dataset, kept, needs_language):
            whisper()  # another model decides afresh
            samples = _language_samples(dataset, kept, needs_language)
            setup.speakers = dict(sorted((setup.speakers | workers().find_languages(samples)).items()))
            write_setup(dataset, setup)
            for speaker in list(samples)[:10]:
                found = setup.speakers[speaker]
                context.say(
                    f"{speaker} speaks {name_of(found.language)}, {found.likelihood:.0%} sure from "
                    f"{found.seconds:.0f} s. If not, give --language."
                )
        if not _unheard(dataset, kept):
            return 0
        source, todo = whisper(), _unheard(dataset, kept)  # the model under that name may have changed
        seconds = {clip.digest: clip.duration for clips in todo.values() for clip in clips}
        with context.progress("Transcribing", sum(seconds.values())) as meter:

            def record(store: FeatureSet[HeardWords], records: list[HeardWords]) -> None:
                store.journal.append(records)
                store.vouch_for(records)
                meter.advance(sum(seconds[each.digest] for each in records))

            for code, clips in todo.items():
                store = words_set(dataset.root, source.key, code)
                workers().hear(store, code, clips, partial(record, store))
                store.prune(dataset.clips())
        return len(seconds)


def _language_samples(dataset: Dataset, kept: Sequence[Clip], for_all: bool) -> dict[str, list[Clip]]:
    """Clips from all over, for each speaker whose language is needed and unknown, or known from little."""
    texts, ids = Texts(dataset), {clip.id for clip in kept}
    known, texts.setup = texts.setup.speakers, replace(texts.setup, speakers={})
    own: dict[str, list[Clip]] = defaultdict(list)
    wanted = set()
    for clip, record in texts.records():
        if clip.id in ids and not record.language:
            own[clip.speaker].append(clip)
            wanted |= {clip.speaker} if for_all or not record.text_from else set()
    samples = {}
    for speaker in sorted(wanted):
        seconds = sum(clip.duration for clip in own[speaker])
        if speaker not in known or known[speaker].seconds < min(seconds, POOLED_S) / 2:
            samples[speaker] = own[speaker][:: max(1, int(seconds / POOLED_S))]
    return samples


def _unheard(dataset: Dataset, kept: Sequence[Clip]) -> dict[str, list[Clip]]:
    """By language."""
    texts, ids = Texts(dataset), {clip.id for clip in kept}
    needing: dict[str, list[Clip]] = defaultdict(list)
    for clip, record in texts.records():
        is_waiting = not (record.text_from or record.text_doubt)
        if clip.id in ids and record.language and (is_waiting or texts.heard(clip, record.language)):
            needing[code_of(record.language)].append(clip)
    key = texts.setup.model_key or ""
    return {
        code: todo for code, clips in needing.items() if (todo := words_set(dataset.root, key, code).missing(clips))
    }

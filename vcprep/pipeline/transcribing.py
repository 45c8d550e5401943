"""`transcribe` and `correct`."""

import threading
from collections import Counter
from dataclasses import dataclass

from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset, is_dataset
from vcprep.errors import UsageError, VcprepError
from vcprep.pipeline.curation import refresh_report
from vcprep.pipeline.quick_edits import excerpt_for, update_views
from vcprep.pipeline.selection import select_clip
from vcprep.pipeline.session import begin, reviewing, working_on, writing
from vcprep.pipeline.stages.review import QUALITY
from vcprep.pipeline.stages.stage import update
from vcprep.runtime import StrPath, wording
from vcprep.runtime.context import Context
from vcprep.runtime.events import Listener
from vcprep.runtime.machine.power import awake
from vcprep.runtime.shell import shown
from vcprep.sources.listing import list_sources
from vcprep.stages.quality.records import DOUBTFUL
from vcprep.stages.slicing.captions import take_in_captions
from vcprep.stages.slicing.origin import own_raw
from vcprep.stages.transcripts.choosing import Texts
from vcprep.stages.transcripts.corrections import add_corrections, correction, corrections_by_record
from vcprep.stages.transcripts.languages import code_of, name_of
from vcprep.stages.transcripts.outcome import check_summary, kept_texts
from vcprep.stages.transcripts.records import read_setup, texts_journal
from vcprep.stages.transcripts.sheet import SHEET, take_in_sheet
from vcprep.stages.transcripts.stage import ensure_texts, ensure_words, has_given_text

_ORIGINS = {"user": "you", "table": "the table", "subtitles": "text beside the recordings", "model": "the model"}


@dataclass(frozen=True, kw_only=True)
class TranscribeResult:
    dataset: str
    clips: int  # that are kept, as in all the counts below
    transcribed_now: int
    model: str | None
    text_from: dict[str, int]
    languages: dict[str, int]
    doubtful: dict[str, int]  # by the reason
    sheet: str
    checks: list[str]  # the outcome of checking the given text against the sound

    def __str__(self) -> str:
        names = _ORIGINS | {"model": self.model or _ORIGINS["model"]}
        origins = ", ".join(f"{number:,} from {names[origin]}" for origin, number in self.text_from.items())
        have = f"{sum(self.text_from.values()):,} of {wording.count(self.clips, 'clip')} have text"
        lines = [f"{have}: {origins}." if origins else f"{have}."]
        if self.languages:
            lines.append(f"  Language: {', '.join(map(name_of, self.languages))}")
        lines += [f"  {line}" for line in self.checks]
        if self.doubtful:
            lines.append(
                f"  {wording.count(sum(self.doubtful.values()), 'clip')} flagged {DOUBTFUL}, and left out of lists:"
            )
            lines += [f"    {number:,}: {reason}" for reason, number in self.doubtful.items()]
            lines.append(
                f"  To accept them all as they are: {shown(['vcprep', 'include', self.dataset, '--flag', DOUBTFUL])}"
            )
        return "\n".join([*lines, f"Read and correct the texts in a spreadsheet: {self.sheet}"])


@dataclass(frozen=True, kw_only=True)
class CorrectionResult:
    id: str
    text: str | None
    text_from: str | None

    def __str__(self) -> str:
        return f"{self.id}: {self.text or '(no text)'}"


def transcribe(
    dataset: StrPath | None = None,
    *,
    model: StrPath | None = None,
    language: str | None = None,
    device: str | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> TranscribeResult:
    """Give each kept clip its text. The dataset keeps `model` and `language`; "auto" lets vcprep find the language."""
    context = begin(on_event, cancel, device=device, jobs=jobs, cluster=cluster)
    with working_on(context, dataset) as opened:
        heard = give_texts(context, opened, str(model) if model else None, language, needs_language=True)
        records = kept_texts(opened)
        return TranscribeResult(
            dataset=str(opened.root),
            clips=len(kept_clips(opened)),
            transcribed_now=heard,
            model=read_setup(opened).model,
            text_from=dict(Counter(str(record.text_from) for record in records if record.text).most_common()),
            languages=dict(Counter(code_of(record.language) for record in records if record.language).most_common()),
            doubtful=dict(Counter(record.text_doubt for record in records if record.text_doubt).most_common()),
            sheet=str(opened.root / SHEET),
            checks=check_summary(opened),
        )


def give_texts(
    context: Context,
    dataset: Dataset,
    model: str | None = None,
    language: str | None = None,
    *,
    needs_language: bool,
    only_checks: bool = False,
) -> int:
    """Transcribe and check what is due, returning how many clips Whisper ran on. The caller holds the lock."""
    with writing(context, dataset):
        take_in_sheet(context, dataset)
        if raw := own_raw(dataset):  # text may have been put beside the recordings since they were sliced
            try:
                take_in_captions(context, dataset, list_sources(context, raw, is_dataset, may_be_gone=True))
            except VcprepError:
                context.say(f"{raw} cannot be read now, so the text that lay there at slicing is used.")
    if only_checks and not has_given_text(dataset):
        return 0
    with awake():
        heard = ensure_words(context, dataset, model, language, needs_language=needs_language, only_checks=only_checks)
    with writing(context, dataset):
        if read_setup(dataset).misses_silence:  # the flags must then tell where nobody speaks
            update(context, dataset, QUALITY)
        ensure_texts(context, dataset)
        refresh_report(context, dataset)
    return heard


def correct(
    dataset: StrPath | None,
    clip: StrPath,
    text: str | None = None,
    *,
    undo: bool = False,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> CorrectionResult:
    """Set a clip's text; "" for none. No later run overwrites that, but `undo` takes it back."""
    context = begin(on_event, cancel)
    if undo == (text is not None):
        raise UsageError("Give the clip's text in quotes, or --undo.")
    if text is not None and (result := _correct_quickly(context, dataset, clip, text)):
        return result
    with reviewing(context, dataset, strict=False) as (opened, _):
        record, own = select_clip(opened, clip)
        take_in_sheet(context, opened)
        add_corrections(opened, [correction(record, own.start, own.end, text)])
        ensure_texts(context, opened)
        refresh_report(context, opened)
        now = next((each for each in texts_journal(opened).about({own.digest}) if each.id == own.id), None)
        return CorrectionResult(id=own.id, text=now.text if now else None, text_from=now.text_from if now else None)


def _correct_quickly(context: Context, given: StrPath | None, item: StrPath, text: str) -> CorrectionResult | None:
    with excerpt_for(context, given, [item]) as excerpt:
        if not (excerpt and (journal := texts_journal(excerpt)).path.exists()):
            return None
        record, clip = select_clip(excerpt, item)
        replaced = [each for each in corrections_by_record(excerpt)[record.key] if each.overlaps(clip.start, clip.end)]
        if not all(each.is_about(clip.start, clip.end) for each in replaced):  # its neighbours' text changes too
            return None
        add_corrections(excerpt, [correction(record, clip.start, clip.end, text)])
        # The rest of an excerpt's texts may depend on clips that it lacks.
        typed = {entry.clip.id: entry.record for entry in Texts(excerpt).entries() if entry.record.text_from == "user"}
        now = {each.id: each for each in journal.about(excerpt.digests)} | typed
        journal.replace(excerpt.digests, now.values())
        update_views(context, excerpt)
        own = now.get(clip.id)
        return CorrectionResult(id=clip.id, text=own.text if own else None, text_from=own.text_from if own else None)

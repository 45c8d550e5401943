"""Summarize the outcome of checking the given text against the sound."""

from collections import defaultdict

from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset
from vcprep.runtime import wording
from vcprep.stages.transcripts.records import TextRecord, texts_journal

_AGREES, _SPARED = "the given text agrees with the sound", "not heard, since a sample of their table agreed"
_MOST_NAMED = 3


def kept_texts(dataset: Dataset) -> list[TextRecord]:
    kept = {clip.id for clip in kept_clips(dataset)}
    return [record for record in texts_journal(dataset).read() if record.id in kept]


def check_summary(dataset: Dataset) -> list[str]:
    by_outcome = defaultdict(list)
    for record in kept_texts(dataset):
        if outcome := _outcome(record):
            by_outcome[outcome].append(record.id)
    lines = []
    for outcome, ids in by_outcome.items():
        named = f" ({', '.join(ids[:_MOST_NAMED])}{', ...' * (len(ids) > _MOST_NAMED)})"
        lines.append(f"{wording.count(len(ids), 'clip')}: {outcome}{named * (outcome not in (_AGREES, _SPARED))}")
    return lines


def _outcome(record: TextRecord) -> str | None:
    is_given = record.text_from in ("table", "subtitles")
    if record.text_check == "differs":
        fate = "it is left out" if record.text_doubt else "what was heard is used"
        return f"the given text is not what is said, so {fate}"
    if record.text_doubt:
        return None
    if record.text_check == "unclear":
        stands = "it stands unchecked" if is_given else "what was heard is used"
        return f"the recogniser could not make out the given text, so {stands}"
    return (_AGREES if record.text_check else _SPARED) if is_given else None

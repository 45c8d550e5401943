"""Edit a few clips of a large dataset without parsing, checking or judging all the others.

Whatever might reach further than those clips is left to the usual way. The report is only marked as out of date.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from vcprep.dataset import decisions, locks
from vcprep.dataset.excerpt import Excerpt
from vcprep.dataset.folder import Dataset, find_dataset
from vcprep.dataset.identity import note_clips
from vcprep.dataset.manifest import VIEWS
from vcprep.pipeline.selection import as_list, clip_id_in, spelling
from vcprep.runtime import StrPath
from vcprep.runtime.context import Context
from vcprep.stages.manifest import MANIFEST
from vcprep.stages.report.edition import note_edition
from vcprep.stages.transcripts.choosing import Texts
from vcprep.stages.transcripts.corrections import corrections_journal
from vcprep.stages.transcripts.records import texts_journal
from vcprep.stages.transcripts.sheet import SHEET, is_as_written, update_sheet

LARGE_MANIFEST_BYTES = 2**20


@contextmanager
def excerpt_for(context: Context, given: StrPath | None, items: Sequence[StrPath]) -> Iterator[Excerpt | None]:
    """Hold the lock for writing, and provide the records of these clips or recordings, if those alone will do."""
    manifest = (root := find_dataset(given)) / VIEWS[0]
    if not (
        items and manifest.is_file() and manifest.stat().st_size > LARGE_MANIFEST_BYTES and locks.can_be_locked(root)
    ):
        yield None
        return
    with locks.writing(context, root):
        excerpt, names = None, [(name := spelling(item), clip_id_in(name)) for item in as_list(items)]
        if _is_settled(Dataset(root)):
            with suppress(ValueError, OSError):
                found = Excerpt(root, {name for pair in names for name in pair})
                known = {name for clip in found.clips() for name in (clip.source, clip.id)}
                excerpt = found if all(map(known.intersection, names)) and _stands_alone(found) else None
        yield excerpt


def _is_settled(dataset: Dataset) -> bool:
    """Whether nothing waits to be finished, taken in or warned of, and no clip takes an excluded one's place."""
    lines = (*decisions.decision_lines(dataset).lines(), *corrections_journal(dataset).lines())
    is_sound = dataset.origin.finished and not any(isinstance(each, ValueError) for _, each in lines)
    is_plain = not (dataset.is_older or dataset.settings.best)
    return is_sound and is_plain and is_as_written(dataset) and MANIFEST.is_current(dataset)


def _stands_alone(excerpt: Excerpt) -> bool:
    """Whether its clips have their files, and neither repeat a clip nor are repeated."""
    repeats = {name for row in excerpt.rows if row.duplicate_of for name in (row.id, row.duplicate_of)}
    return all(c.id not in repeats and excerpt.clip_file(c).stat().st_size == c.bytes for c in excerpt.clips())


def update_views(context: Context, excerpt: Excerpt) -> None:
    """Write the manifest last: while that is behind, the next command makes all views anew."""
    excerpt.update_rows(MANIFEST)
    kept = [row for row in excerpt.rows if row.kept]
    note_edition(excerpt, None)
    note_clips(excerpt, kept)
    if (excerpt.root / SHEET).exists():
        stored = {each.id: each for each in texts_journal(excerpt).about(excerpt.digests)}
        rows = [(entry.clip, stored.get(entry.clip.id, entry.record)) for entry in Texts(excerpt).entries()]
        update_sheet(context, excerpt, rows, [row.path for row in kept])
    excerpt.write_views(context)

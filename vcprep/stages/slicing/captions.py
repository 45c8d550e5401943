"""Take in the text that lies beside the recordings."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from vcprep.dataset.captions import Captions, captions_journal
from vcprep.dataset.folder import Dataset
from vcprep.errors import VcprepError
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context
from vcprep.sources.captions import Beside, find_beside, read_captions
from vcprep.sources.listing import Listing
from vcprep.stages.slicing.origin import own_raw

_MOST_BYTES = 32 * 2**20
_HELD = " held for "  # in a stamp, before the content of the recording that was gone


def take_in_captions(context: Context, dataset: Dataset, listing: Listing) -> None:
    """Store the text of new or changed subtitle files, and mark those files as used in the listing."""
    journal, damaged = captions_journal(dataset), list[tuple[int, str]]()
    old = list(journal.read(damaged))
    if damaged:  # it may be the only copy
        context.warn(
            f"Line {damaged[0][0]} of {journal.path} is damaged, so a recording may lack its subtitles. "
            f"The file is kept as {dataset.output_folder().set_aside(journal.path)}."
        )
    paths, away = {source.name: source.path for source in listing.sources if source.bytes}, _away(dataset, listing)
    if away and (raw := own_raw(dataset)):  # subtitles may outlast their recording
        paths |= {name: os.path.join(raw if raw.is_dir() else raw.parent, name) for name in away if _is_below(name)}
    beside, new = find_beside(paths.values()), []
    known = {(each.source, each.file): replace(each, stamp=each.stamp.partition(_HELD)[0]) for each in old}
    for name, path in paths.items():
        for each in beside.get(path, ()):
            try:
                new.append(_read(context, name, each, known.get((name, os.path.basename(each.path)))))
            except (OSError, VcprepError) as error:
                context.warn(f"The text beside {name} is not used: {error}")
    new = _held(new, away)
    new += _outlasting(dataset, _held(old, away), {each.source for each in new})
    if (new := sorted(new, key=lambda each: each.source)) != old or damaged:
        journal.rewrite(new)
    listing.use_as_texts(
        {each.source[: each.source.rfind("/") + 1] + each.file for each in new if each.source in paths}
    )


def hold_captions(dataset: Dataset) -> None:
    """Bind the text of recordings that are gone to their content, before another file can take their names."""
    journal, damaged = captions_journal(dataset), list[tuple[int, str]]()
    old = list(journal.read(damaged))
    new = _held(old, {record.source: record.content for record in dataset.sources.values() if record.gone})
    if new != old and not damaged:
        journal.rewrite(new)


def _away(dataset: Dataset, listing: Listing) -> dict[str, str | None]:
    """Return the content fingerprint of each recording that is gone or has changed, by its name."""
    there = {source.name: (source.bytes, source.modified_ns) for source in listing.sources}
    records = (record for record in dataset.sources.values() if record.clips)
    return {r.source: r.content for r in records if r.gone or there.get(r.source) != r.file_stamp}


def _is_below(name: str) -> bool:
    return not os.path.isabs(name) and ".." not in Path(name).parts


def _held(texts: Iterable[Captions], away: Mapping[str, str | None]) -> list[Captions]:
    return [
        replace(each, stamp=f"{each.stamp}{_HELD}{away[each.source] or ''}")
        if each.source in away and _HELD not in each.stamp
        else each
        for each in texts
    ]


def _outlasting(dataset: Dataset, old: Iterable[Captions], provided: Collection[str]) -> Iterator[Captions]:
    """Yield the text of recordings that went, under the name that their sound has now, unless that has new text."""
    names: dict[str, dict[str, None]] = defaultdict(dict)
    for record in dataset.sorted_sources():
        names[record.content or ""] |= {record.source: None} if record.clips else {}
    for each in old:
        _, is_held, content = each.stamp.partition(_HELD)
        own = [each.source] if each.source in names[content] or not content else list(names[content])
        if is_held and own and own[0] not in provided:
            yield replace(each, source=own[0])


def _read(context: Context, source: str, beside: Beside, known: Captions | None) -> Captions:
    status = os.stat(beside.path)
    stamp = f"{status.st_size}/{status.st_mtime_ns}"
    if known and known.stamp == stamp:
        return known
    if status.st_size > _MOST_BYTES or not os.path.isfile(beside.path):
        raise VcprepError(f"{beside.path} is not a text file of up to {wording.size(_MOST_BYTES)}.")
    if not (read := read_captions(files.read_text(Path(beside.path)))):
        context.say(f"{beside.path} holds no words that vcprep can use, so its recording's text comes from the model.")
    text, cues = (read, None) if isinstance(read, str) else ("", [(cue.start, cue.end, cue.text) for cue in read])
    return Captions(source, os.path.basename(beside.path), stamp, beside.tag, text, cues)

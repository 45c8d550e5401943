"""Take in the text that lies beside the recordings."""

import os
from pathlib import Path

from vcprep.dataset.captions import Captions, captions_journal
from vcprep.dataset.folder import Dataset
from vcprep.errors import VcprepError
from vcprep.runtime import files, wording
from vcprep.runtime.context import Context
from vcprep.sources.captions import Beside, find_beside, read_captions
from vcprep.sources.listing import Listing

_MOST_BYTES = 32 * 2**20


def take_in_captions(context: Context, dataset: Dataset, listing: Listing) -> None:
    """Reads only files that are new or changed, and takes them off the listing's list of what was not used."""
    journal = captions_journal(dataset)
    old = list(journal.read())
    beside = find_beside(source.path for source in listing.sources)
    known, out_of_reach = (
        {(each.source, each.file): each for each in old},
        {s.name for s in listing.sources if not s.bytes},
    )
    new = [
        each for each in old if each.source in out_of_reach or each.source.startswith(tuple(listing.unreadable_folders))
    ]
    for name, path in {source.name: source.path for source in listing.sources if source.bytes}.items():
        for each in beside.get(path, ()):
            try:
                new.append(_read(context, name, each, known.get((name, os.path.basename(each.path)))))
            except (OSError, VcprepError) as error:
                context.warn(f"The text beside {name} is not used: {error}")
    if (new := sorted(new, key=lambda each: each.source)) != old:
        journal.rewrite(new)
    listing.use_as_texts({each.source[: each.source.rfind("/") + 1] + each.file for each in new})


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

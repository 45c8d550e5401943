"""From recordings to their turns, each with a speaker and kept or left out."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from vcprep.dataset.features import Stored
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import SliceSettings, Turn
from vcprep.errors import VcprepError
from vcprep.runtime.context import Context
from vcprep.sources.listing import list_sources
from vcprep.sources.source import Source
from vcprep.stages.diarize.analysis import analyze_recordings, forget_segments
from vcprep.stages.diarize.gone_recordings import analyze_gone
from vcprep.stages.diarize.records import Roster, read_roster, segment_set, write_roster
from vcprep.stages.diarize.segmentation import upgraded
from vcprep.stages.diarize.speaker_selection import select_speakers, selected_turns


def diarize(
    context: Context,
    dataset: Dataset,
    settings: SliceSettings,
    present: Sequence[Source],
    *,
    stand_ins: Sequence[Source],
    absent: Collection[str],
    example: Path | None,
) -> dict[str, list[Turn]]:
    """Return the turns of each recording, by its key.

    A recording that is not `present`, or cannot be read, is diarized from its clips if it is among the `stand_ins`.
    `absent` has the ids of clips with no file. `example` is a recording of the wanted speaker, if one was just given.
    """
    roster, stored = read_roster(dataset.root), segment_set(dataset.root)
    if example:
        roster.examples = _analyze_example(context, dataset, example, settings)
    settled = _settled_turns(dataset, settings, present, roster, is_chosen=bool(example))
    digests = analyze_recordings(context, dataset, present, separate=settings.separate)
    gone = [source for source in stand_ins if source.key not in digests]
    digests |= analyze_gone(context, dataset, [source.key for source in gone], absent)
    by_key = {source.key: source for source in (*present, *gone)}
    sources = [by_key[key] for key in sorted(digests)]

    def load(index: int) -> np.ndarray:
        return upgraded(stored.load(digests[sources[index].key]))

    turns = {}
    for group, selection in select_speakers(context, dataset, settings, sources, load, roster):
        for at, source in enumerate(sources[index] for index in group.indexes):
            strict = bool(selection and (not selection.keeps_doubtful or group.diarization.is_conversation(at)))
            turns[source.key] = selected_turns(group.diarization.turns(at, strict=strict), source.start_s, selection)
    write_roster(dataset.root, roster)
    # A recording has other digests with and without --separate, and only those in use stay.
    stored.prune([Stored(digest, 0) for digest in (*digests.values(), *roster.examples)])
    return turns | {key: own for key, own in settled.items() if key in digests}


def _settled_turns(
    dataset: Dataset, settings: SliceSettings, present: Sequence[Source], roster: Roster, *, is_chosen: bool
) -> dict[str, list[Turn]]:
    """Return the turns that an earlier method found. They stay until the recording or the choice of speaker changes.

    The recordings whose turns do not stay are analysed again, and leave `roster.earlier`.
    """
    before, records = dataset.settings, dataset.sources
    earlier = set(records if roster.earlier is None else records.keys() & roster.earlier)
    is_chosen |= any(
        getattr(settings, name) != getattr(before, name) for name in ("voice", "speaker", "by_folder", "separate")
    )
    settled = {key: turns for key in earlier if not is_chosen and (turns := records[key].turns) is not None}
    for source in present:
        if source.key in earlier and not source.problem:
            record = records[source.key]
            if not record.stamp or record.file_stamp != (source.bytes, source.modified_ns):
                settled.pop(source.key, None)
            elif source.key not in settled:
                forget_segments(dataset, source, only_outdated=True)
    roster.earlier = sorted(settled)
    return settled


def _analyze_example(context: Context, dataset: Dataset, example: Path, settings: SliceSettings) -> list[str]:
    sources = list_sources(context, example, lambda folder: False).sources
    digests = sorted(analyze_recordings(context, dataset, sources, separate=settings.separate).values())
    if not any(segment_set(dataset.root).load(digest)["voice"].any() for digest in digests):
        why = next((f" ({source.problem})" for source in sources if source.problem), "")
        raise VcprepError(f"No voice can be heard in {example}{why}. Give --voice a few seconds of the person, alone.")
    return digests

"""From recordings to their turns, each with a speaker and kept or left out."""

from collections.abc import Collection, Sequence
from pathlib import Path

from vcprep.dataset.features import Stored
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import SliceSettings, Turn
from vcprep.errors import VcprepError
from vcprep.runtime.context import Context
from vcprep.sources.listing import list_sources
from vcprep.sources.source import Source
from vcprep.stages.diarize.analysis import analyze_recordings
from vcprep.stages.diarize.gone_recordings import analyze_gone
from vcprep.stages.diarize.records import read_roster, segment_set, write_roster
from vcprep.stages.diarize.speaker_selection import select_speakers, selected_turns
from vcprep.stages.diarize.speakers import Diarization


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
    digests = analyze_recordings(context, dataset, present, separate=settings.separate)
    gone = [source for source in stand_ins if source.key not in digests]
    digests |= analyze_gone(context, dataset, [source.key for source in gone], absent)
    by_key = {source.key: source for source in (*present, *gone)}
    sources = [by_key[key] for key in sorted(digests)]

    diarization = Diarization(lambda index: stored.load(digests[sources[index].key]), len(sources))
    selection = select_speakers(context, dataset, settings, diarization, sources, roster)
    write_roster(dataset.root, roster)
    # A recording has other digests with and without --separate, and only those in use stay.
    stored.prune([Stored(digest, 0) for digest in (*digests.values(), *roster.examples)])
    return {
        source.key: selected_turns(diarization.turns(index), source.start_s, selection)
        for index, source in enumerate(sources)
    }


def _analyze_example(context: Context, dataset: Dataset, example: Path, settings: SliceSettings) -> list[str]:
    sources = list_sources(context, example, lambda folder: False).sources
    digests = sorted(analyze_recordings(context, dataset, sources, separate=settings.separate).values())
    if not any(len(segment_set(dataset.root).load(digest)) for digest in digests):
        why = next((f" ({source.problem})" for source in sources if source.problem), "")
        raise VcprepError(f"No voice can be heard in {example}{why}. Give --voice a few seconds of the person, alone.")
    return digests

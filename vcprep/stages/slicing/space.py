"""How much disk slicing will take, judged before it starts."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from vcprep.dataset.records import SliceSettings, SourceRecord
from vcprep.errors import UnusableAudioError
from vcprep.runtime import files
from vcprep.sources.opening import probe_source
from vcprep.sources.source import Source
from vcprep.stages.scheduling import wanted_seconds

_SAMPLED_FILES = 12
_LOWEST_BYTES_PER_SECOND = 1000  # no header is believed beyond what its file could hold
_LEAST_SPEECH_SHARE = 0.6  # a low guess: a disk that fills up loses nothing, but a wrong refusal blocks the user


def require_space(
    root: Path, sources: Sequence[Source], settings: SliceSettings, known: Mapping[str, SourceRecord]
) -> None:
    """Raise if the new clips will not fit, judging from the headers of a few files and the clips to be replaced."""
    total_bytes = sum(source.bytes for source in sources)
    bytes_per_second = _LEAST_SPEECH_SHARE * settings.sample_rate * 2
    if total_bytes / _LOWEST_BYTES_PER_SECOND * bytes_per_second < files.free_bytes(root):
        return
    sample = [source for source in sources[:: max(1, len(sources) // _SAMPLED_FILES)] if not source.problem]
    seconds = 0.0
    for source in sample:
        with suppress(UnusableAudioError):
            declared_s = wanted_seconds(source, probe_source(source))
            seconds += min(declared_s, source.bytes / _LOWEST_BYTES_PER_SECOND)
    seconds *= total_bytes / max(1, sum(source.bytes for source in sample))
    replaced = [sum(clip.bytes for clip in known[source.key].clips) for source in sources if source.key in known]
    freed = sum(replaced) - max(replaced, default=0)  # a recording's old clips stay until its new ones are all there
    files.require_space(root, seconds * bytes_per_second - freed, "Slicing")

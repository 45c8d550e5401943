"""From a recording's spans to its clip files, spread over the workers."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from vcprep.audio.loudness import gain_to_reach
from vcprep.audio.reader import Scan, Steps
from vcprep.dataset.records import SliceSettings
from vcprep.runtime.parallel.executor import Watched, batches
from vcprep.sources.source import Source
from vcprep.stages.cut.spans import Span
from vcprep.stages.render.clips import CONTEXT_S, Renderer

_RENDERED_S, _CLEANED_S = 90, 30  # for each task


def render(
    root: Path, settings: SliceSettings, source: Source, scanned: Scan, spans: Sequence[Span], *, is_staged: bool
) -> Steps:
    """Yield the tasks that denoise, level and write the clips, and return the `Clip` of each span."""
    rate = scanned.mono.info.sample_rate
    renderer = Renderer(root, settings, source, (scanned.first, scanned.first + scanned.frames), is_staged)
    reach, task_s = (CONTEXT_S * rate, _CLEANED_S) if settings.clean else (0, _RENDERED_S)
    groups = [
        (scanned.mono.only(group[0].start - reach, group[-1].end + reach), group)
        for group in batches(spans, lambda span: (span.end - span.start) / rate, task_s)
    ]
    gain = 1.0 if settings.normalize == "off" else None
    if settings.normalize == "recording" and groups:
        # The level is that of the voice that is kept.
        wanted = [(mono, own) for mono, group in groups if (own := [s for s in group if not renderer.left_out_as(s)])]
        powers = yield [partial(renderer.measure, *group) for group in wanted or groups]
        gain = gain_to_reach(np.concatenate(powers), settings.lufs)
    written = yield Watched(partial(renderer.write, *group, gain) for group in groups)
    return [clip for clips in written for clip in clips]

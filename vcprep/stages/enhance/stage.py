"""Enhance whole recordings. Denoising is not here: `render` applies it to each clip that needs it."""

from collections.abc import Sequence

from vcprep.dataset.folder import Dataset
from vcprep.runtime.context import Context
from vcprep.sources.source import Source


def enhance(context: Context, dataset: Dataset, sources: Sequence[Source], *, separate: bool) -> Sequence[Source]:
    """Return the sources that later steps read: these, or copies that point to their separated vocals."""
    if not separate:
        return sources
    from vcprep.stages.enhance.separation import separate_vocals  # which plain slicing must not pay to import

    return separate_vocals(context, dataset, sources)

"""ContentVec: the other trainers convert with it, so they can use no other encoder's features."""

import re
from pathlib import Path

from vcprep.errors import VcprepError
from vcprep.models.hub import EncoderSource, find_encoder
from vcprep.runtime.context import Context

CONTENTVEC = "lengyue233/content-vec-best"


def is_stand_in(name: str | None, own: Path | None) -> bool:
    """Return whether --encoder names something other than ContentVec. `own` is the trainer's copy of that."""
    return not (name is None or Path(name).resolve() == own or re.search(r"content[-_]?vec", Path(name).name, re.I))


def find_contentvec(context: Context, trainer: str, name: str | None, own: Path | None) -> EncoderSource:
    if own and not any(own.glob("*model.*")):
        own = None
    name = name or str(own or CONTENTVEC)
    source = find_encoder(context, name, last_layer=True, trusted=Path(name).resolve() == own)
    if source.width != 768 or source.family == "whisper":
        raise VcprepError(
            f"{trainer} needs the 768 features of a HuBERT-base model, and {name} is not one. Leave --encoder out."
        )
    return source

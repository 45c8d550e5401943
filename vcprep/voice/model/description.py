"""What a model or a checkpoint says of itself, read without torch."""

import json
from dataclasses import dataclass
from pathlib import Path

from vcprep.dataset.journal import parse
from vcprep.voice.model.archive import CHECKPOINT, MODEL, DamagedArchiveError, read_archive


@dataclass(frozen=True)
class Description:
    speakers: list[str]
    encoder_key: str
    step: int
    vocoder: int
    encoder: str | None = None  # older checkpoints have only its key


def describe(path: Path) -> Description:
    about = read_archive(path, MODEL, CHECKPOINT, header_only=True)[1]
    try:
        return parse(json.dumps(about.get("shape", {}) | about | about.get("state", {})), Description)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise DamagedArchiveError(f"{path} is damaged ({error}). Copy it again, or train it anew.") from None

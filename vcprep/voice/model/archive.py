"""The file format of models and checkpoints: safetensors with a JSON header and a checksum. It needs no torch."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from vcprep.dataset.journal import parse
from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.nesting import parse_json

FORMAT = 2
MODEL, CHECKPOINT = "model", "checkpoint"
MODEL_FILE = "model.safetensors"


class DamagedArchiveError(VcprepError):
    pass


def _checksum(arrays: dict[str, np.ndarray]) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return checksum


def pack_archive(kind: str, arrays: dict[str, np.ndarray], about: files.JsonObject) -> bytes:
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise VcprepError(
            f"The weights are no longer finite, so the {kind} was not written. Train again to go "
            "on from the last checkpoint."
        )
    arrays = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    header = {"format": FORMAT, "kind": kind, "checksum": _checksum(arrays), **about}
    return save(arrays, {"vcprep": json.dumps(header)})


def read_archive(path: Path, *kinds: str, header_only: bool = False) -> tuple[dict[str, np.ndarray], files.JsonObject]:
    """Return the arrays and the header of a file of one of these kinds. Opening it runs no code."""
    kind = kinds[0]
    try:
        with safe_open(path, "np") as file:
            about = parse_json(file.metadata()["vcprep"])
            arrays = {} if header_only else {name: np.array(file.get_tensor(name)) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise DamagedArchiveError(
            f"{path} is damaged, or is not a vcprep {kind}. Copy it again, or train it anew."
        ) from None
    files.check_format(path, about.get("format"), FORMAT)
    if about.get("kind") not in kinds:
        raise VcprepError(
            f"{path} is a vcprep {about.get('kind')}, and a {kind} is needed. Look for model.safetensors."
        )
    if not header_only and about.get("checksum") != _checksum(arrays):
        raise DamagedArchiveError(f"{path} is damaged: its checksum is wrong. Copy it again, or train it anew.")
    if about["format"] == 1 and isinstance(settings := about.get("state") or about.get("shape"), dict):
        settings["vocoder"] = 1  # the only one at the time, which was not named
    return arrays, about


@dataclass(frozen=True)
class Metadata:
    speakers: list[str]
    encoder_key: str
    step: int
    vocoder: int
    encoder: str | None = None  # older checkpoints have only its key


def read_metadata(path: Path) -> Metadata:
    """Read what models and checkpoints have in common from the header of either."""
    about = read_archive(path, MODEL, CHECKPOINT, header_only=True)[1]
    try:
        return parse(json.dumps(about.get("shape", {}) | about | about.get("state", {})), Metadata)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise DamagedArchiveError(f"{path} is damaged ({error}). Copy it again, or train it anew.") from None

"""A voice out of a mix: the vocals model of Demucs's `htdemucs_ft`, through its makers' package."""

import json
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from vcprep.errors import ModelError
from vcprep.models import store
from vcprep.models.download import in_hub_cache
from vcprep.runtime.context import Context
from vcprep.runtime.nesting import parse_json

RATE_HZ = 44100
WEIGHTS = "04573f0d.safetensors"
_REPOSITORY, _REVISION = "adefossez/HTDemucs-ft", "d74ac89c3a1e874fc78f152555cf4d8533f06cd4"
PINNED = store.ModelFile(
    WEIGHTS,
    f"https://huggingface.co/{_REPOSITORY}/resolve/{_REVISION}/{WEIGHTS}",
    "68854b0d7c2b3274723b5761f6fd9f5aec5f1bcd3f0de7c1669546fdb7871b7c",
    84_025_440,
    "Demucs by Alexandre Défossez",
)
_CLASS = "demucs.htdemucs.HTDemucs"
_LICENCE = (
    "--separate uses Demucs by Alexandre Défossez. Its code is under MIT, but he has written that its weights are "
    "for research only: https://github.com/facebookresearch/demucs/issues/327"
)


def find_weights(context: Context) -> Path:
    if not find_spec("demucs"):
        raise ModelError("--separate needs Demucs. In vcprep's folder and environment, run: pip install .[separate]")
    context.say(_LICENCE)
    if given := store.user_copy(WEIGHTS):
        _check(given)
        return given
    if (cached := in_hub_cache(_REPOSITORY, WEIGHTS)) and store.has_right_hash(cached, PINNED):  # where Demucs keeps it
        return cached
    from huggingface_hub import hf_hub_url  # which obeys HF_ENDPOINT

    return store.fetch(context, [replace(PINNED, url=hf_hub_url(_REPOSITORY, WEIGHTS, revision=_REVISION))])[0]


def _check(path: Path) -> None:
    """Refuse a file whose header names any other class, which Demucs would import. A fine-tune has no known hash."""
    try:
        with safe_open(path, "numpy") as file:
            header = file.metadata() or {}
        structure, *_ = [parse_json(header.get(key, "0")) for key in ("structure", "args", "kwargs")]
        is_plain = header["klass"] == _CLASS and "_class" not in json.dumps(structure)
    except (SafetensorError, OSError, KeyError, ValueError):
        is_plain = False
    if not is_plain:
        raise ModelError(f"{path} is not a Demucs model, or is cut short. Delete it, and fetch it again.")


def vocals(mix: np.ndarray, weights: Path, device: str = "cpu") -> np.ndarray:
    """Separate the vocals from (samples,) or (samples, 1 or 2) float32 at 44.1 kHz. The rest is the difference."""
    import torch
    from demucs.apply import apply_model

    model, scale = _load(weights, device), float(mix.std()) + 1e-8
    given = torch.from_numpy((mix - mix.mean()).T / scale).expand(1, model.audio_channels, -1)
    with torch.inference_mode():  # no random shifts: the same input gives the same bytes
        stems = apply_model(model, given, shifts=0, overlap=0.25, device=device)
    voice = stems[0, model.sources.index("vocals")].cpu()
    return (voice.T if mix.shape[1:] == (2,) else voice.mean(0)).numpy().reshape(mix.shape) * np.float32(scale)


@cache
def _load(weights: Path, device: str) -> Any:
    from demucs.hf import load_safetensors_model

    return load_safetensors_model(weights if weights.is_file() else find_weights(Context())).eval().to(device)

"""A voice out of a mix: the vocals model of Demucs's `htdemucs_ft`, through its makers' package."""

import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from vcprep.errors import Cancelled, ModelError
from vcprep.models import store
from vcprep.models.download import download
from vcprep.runtime.context import Context

RATE_HZ = 44100
WEIGHTS = "04573f0d.safetensors"
_REPOSITORY = "adefossez/HTDemucs-ft"
_CLASS = "demucs.htdemucs.HTDemucs"
_LICENCE = (
    "--separate uses Demucs by Alexandre Défossez. Its code is under MIT, but he has written that its weights are "
    "for research only: https://github.com/facebookresearch/demucs/issues/327"
)


def find_weights(context: Context) -> Path:
    if not find_spec("demucs"):
        raise ModelError("--separate needs Demucs. In vcprep's folder and environment, run: pip install .[separate]")
    context.say(_LICENCE)
    path = store.given_copy(WEIGHTS) or _download(context)
    _check(path)
    return path


def _download(context: Context) -> Path:
    from huggingface_hub import try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(_REPOSITORY, WEIGHTS), str):
        return Path(cached)
    why = "VCPREP_OFFLINE is set"
    try:
        if not store.is_offline():
            return download(context, _REPOSITORY, [WEIGHTS]) / WEIGHTS
    except Cancelled:
        raise
    except Exception as error:  # the hub's client raises many kinds
        why = type(error).__name__
    raise ModelError(
        f"Demucs's weights could not be downloaded ({why}). Fetch this on any computer, and put it in a folder "
        f"that the variable VCPREP_MODELS names:\n  https://huggingface.co/{_REPOSITORY}/resolve/main/{WEIGHTS}"
    )


def _check(path: Path) -> None:
    """Demucs imports whatever the file's header names, and no hash is known that would vouch for it."""
    try:
        with safe_open(path, "numpy") as file:
            header = file.metadata() or {}
        is_plain = header["klass"] == _CLASS and "_class" not in json.dumps(json.loads(header.get("structure", "0")))
    except (SafetensorError, OSError, KeyError, ValueError):
        is_plain = False
    if not is_plain:
        raise ModelError(f"{path} is not a Demucs model, or is cut short. Delete it, and fetch it again.")


def vocals(mono: np.ndarray, weights: Path, device: str = "cpu") -> np.ndarray:
    """(samples,) float32 at 44.1 kHz -> the same. The rest of the mix is the difference."""
    import torch
    from demucs.apply import apply_model

    model, scale = _load(weights, device), float(mono.std()) + 1e-8
    mix = torch.from_numpy((mono - mono.mean()) / scale).expand(1, model.audio_channels, -1)
    with torch.inference_mode():  # no random shifts: the same input gives the same bytes
        stems = apply_model(model, mix, shifts=0, overlap=0.25, device=device)
    return stems[0, model.sources.index("vocals")].mean(0).cpu().numpy() * np.float32(scale)


@cache
def _load(weights: Path, device: str) -> Any:
    from demucs.hf import load_safetensors_model

    return load_safetensors_model(weights if weights.is_file() else find_weights(Context())).eval().to(device)

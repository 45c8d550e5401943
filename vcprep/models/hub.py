"""Find a content encoder's files: in a local folder, or on the Hugging Face hub."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from vcprep.errors import VcprepError
from vcprep.models.download import cause_of, download, in_hub_cache, is_offline
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.names import fingerprint, slug
from vcprep.runtime.nesting import parse_json

DEFAULT_ENCODER = "openai/whisper-base"
Precision = Literal["fp32", "bf16", "fp16", "int8"]
PRECISIONS: tuple[Precision, ...] = ("int8", "bf16", "fp16", "fp32")
HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_FAMILIES = ("whisper", "hubert", "wav2vec2", "wavlm")
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")
_SAMPLE_BYTES = 4096


@dataclass(frozen=True)
class EncoderSource:
    name: str  # the hub name, or the folder's absolute path
    folder: Path
    family: str
    layers: tuple[int, ...]  # counted from 1; their outputs are joined
    width: int
    normalize: bool  # whether the waveform is standardised first
    key: str  # names the features: the same weights give the same key, wherever they lie
    coarse_key: str  # what older models and datasets hold, from one sample of the file; two fine-tunes can share it
    precision: Precision = "fp32"  # the lowest that its features may be made in

    @property
    def filed_as(self) -> str:
        return filed_as(self.key, self.precision)

    def made(self, stored_key: str) -> bool:
        """Return whether a model or a checkpoint that names this key was trained on this encoder."""
        return stored_key in (self.key, self.coarse_key)

    @property
    def dimensions(self) -> int:
        return self.width * len(self.layers)


def filed_as(key: str, precision: str | None) -> str:
    return key if precision in (None, "fp32") else f"{key}-{precision}"


def find_encoder(context: Context, name: str, *, last_layer: bool = False, trusted: bool = False) -> EncoderSource:
    """Locate or download an encoder.

    `last_layer` selects the output that other trainers use. `trusted` admits pickled weights in a trainer's own folder.
    """
    local = os.path.isdir(name) and (_holds_model(Path(name)) or not HUB_NAME.fullmatch(name))
    folder = Path(name).resolve() if local else _download(context, name)
    if not (folder / "config.json").is_file() or not (weights := _weights(folder)):
        raise VcprepError(f"{name} is not a Transformers model: it needs config.json and model.safetensors.")
    if weights.suffix == ".bin" and local and not trusted:
        raise VcprepError(
            f"{weights} is a pickle, which vcprep does not open. Use a copy of the model that has model.safetensors, "
            "or give its Hugging Face name."
        )
    config = files.read_json(folder / "config.json")
    if (family := config.get("model_type")) not in _FAMILIES:
        raise VcprepError(f"{name} is a {family!r} model. Choose one of these families: {', '.join(_FAMILIES)}.")
    depth = config.get("encoder_layers") or config.get("num_hidden_layers", 12)
    layers = (depth,) if last_layer else _default_layers(family, depth)
    width = config.get("d_model") or config.get("hidden_size", 768)
    normalize = not last_layer and asks_for_normalizing(folder)  # other trainers mostly ignore the model's wish
    key, coarse_key = (
        f"{slug(family)}{width}-{fingerprint(f'{identity}{layers}', 8)}"
        for identity in (f"{_identity(weights)}{normalize}", _coarse_identity(weights))
    )
    return EncoderSource(str(folder) if local else name, folder, family, layers, width, normalize, key, coarse_key)


def _identity(weights: Path) -> str:
    """Hash a sample from every tensor of the encoder, however they are spread over files."""
    if weights.suffix == ".bin":  # where its tensors lie is known only to a pickle
        with open(weights, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return weights_identity(weights.parent, without="decoder.")


def weights_identity(folder: Path, without: str | None = None) -> str:
    samples: dict[str, bytes] = {}
    try:
        for shard in weight_files(folder):
            samples |= _sample_tensors(shard)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise VcprepError(f"The model in {folder} is incomplete ({error}). Download it again.") from None
    wanted = [name for name in sorted(samples) if not (without and without in name)]
    return hashlib.sha256(b"".join(samples[name] for name in wanted)).hexdigest()


def _sample_tensors(path: Path) -> dict[str, bytes]:
    """Read the middle bytes of each tensor. safetensors' NumPy reader knows no bf16, and the other imports torch."""
    with open(path, "rb") as file:
        header = parse_json(file.read(min(int.from_bytes(file.read(8), "little"), 2**24)))
        header.pop("__metadata__", None)
        first, samples = file.tell(), {}
        for name, tensor in header.items():
            start, stop = tensor["data_offsets"]
            file.seek(first + max(start, (start + stop - _SAMPLE_BYTES) // 2))
            samples[name] = file.read(min(_SAMPLE_BYTES, stop - start))
    return samples


def _coarse_identity(weights: Path) -> str:
    with open(weights, "rb") as file:
        file.seek(weights.stat().st_size // 2)
        return f"{weights.stat().st_size}{file.read(2**16).hex()}"


def asks_for_normalizing(folder: Path) -> bool:
    path = folder / "preprocessor_config.json"
    return path.exists() and bool(files.read_json(path).get("do_normalize"))


def _default_layers(family: str, depth: int) -> tuple[int, ...]:
    """Choose a middle layer for sounds and a late one for words. wav2vec2's last suits only its training task."""
    shares = {"whisper": (2 / 3, 5 / 6), "hubert": (2 / 3, 1)}.get(family, (1 / 2, 3 / 4))
    return tuple(sorted({max(1, round(share * depth)) for share in shares}))


def _weights(folder: Path) -> Path | None:
    return next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)


def _holds_model(folder: Path) -> bool:
    """Return whether a folder has a config and every weight shard: a stopped download leaves only some."""
    weights = weight_files(folder) if (folder / "config.json").is_file() else []
    return bool(weights) and all(path.is_file() for path in weights)


def weight_files(folder: Path) -> list[Path]:
    if (weights := _weights(folder)) and weights.suffix == ".json":
        return [weights.with_name(shard) for shard in sorted(set(files.read_json(weights)["weight_map"].values()))]
    return [weights] if weights else []


def _download(context: Context, name: str) -> Path:
    if not HUB_NAME.fullmatch(name):
        raise VcprepError(f"The encoder {name} is neither a folder nor a Hugging Face name such as {DEFAULT_ENCODER}.")
    if (cached := in_hub_cache(name, "config.json")) and _holds_model(cached.parent):
        return cached.parent
    if not is_offline():
        context.say(f"Downloading the content encoder {name}. This happens once.")
    try:
        for weights in ("model*.safetensors*", "pytorch_model.bin"):
            folder = download(context, name, ["config.json", "preprocessor_config.json", weights])
            if _weights(folder):
                break
    except Exception as error:
        context.check()
        folder_note = f"The folder {name} is no model: that needs config.json and model.safetensors. "
        raise VcprepError(
            f"{folder_note if os.path.isdir(name) else ''}"
            f"The encoder {name} could not be downloaded ({cause_of(error)}). Check the name and the connection; "
            "where huggingface.co is blocked, set HF_ENDPOINT to a mirror. Or fetch it on another machine with "
            f"`hf download {name} --local-dir FOLDER`, and give --encoder FOLDER."
        ) from None
    return folder

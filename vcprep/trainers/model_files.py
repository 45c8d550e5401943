"""Read the other trainers' model files as plain data, and say which features each kind of generator takes."""

import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from vcprep.errors import VcprepError
from vcprep.exports.pieces import PieceData
from vcprep.exports.rvc_folder import MOST_SPEAKERS, coarse_pitch
from vcprep.runtime import files

Arrays = dict[str, np.ndarray]
_CONTENT_WIDTH = 768
# Torch has two spellings of weight norm. Every version of RVC, Applio and the voice changers reads the older.
_OLDER_NAMES = {".parametrizations.weight.original0": ".weight_g", ".parametrizations.weight.original1": ".weight_v"}


@dataclass(frozen=True)
class Generator:
    """The network of a model that turns features into sound. It holds only arrays and JSON."""

    weights: Arrays
    config: files.JsonObject
    sample_rate: int
    hop: int
    speakers: dict[str, int] = field(default_factory=dict)  # where the file names them

    def __post_init__(self) -> None:
        json.dumps(self.config)  # which refuses anything else
        if not (8000 <= self.sample_rate <= 192_000 and self.hop > 0):
            raise ValueError(f"its sample rate is {self.sample_rate}")


@dataclass(frozen=True)
class ModelFormat:
    trainers: tuple[str, ...]  # those that can run it
    marker: str  # begins the name of a weight that only this kind has
    config_name: str | None  # of the file that must lie beside it
    parse: Callable[[Path, dict[str, Any], Path], Generator]  # from its path, its contents and its config's path
    features: Callable[[Generator, PieceData], Arrays]


def load_weights(path: Path) -> Any:
    """Open a file that torch saved, without running anything in it."""
    import torch

    try:
        with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
            return torch.load(file, map_location="cpu", weights_only=True)
    except (PermissionError, FileNotFoundError, MemoryError):
        raise
    except Exception:  # damage shows as many kinds
        raise VcprepError(
            f"{path} is damaged, or holds more than weights, which could run code on this computer. It was not used. "
            "Copy it again, or ask its maker for the small model that their trainer exports."
        ) from None


def read_model(path: Path, config: Path | None = None) -> tuple[ModelFormat, Generator]:
    """Read a .pth or .pt file. `config` is needed if that is not beside it."""
    stored = load_weights(path)
    try:
        names = list(stored.get("weight") or stored["model"])
        kind = next(kind for kind in FORMATS if any(name.startswith(kind.marker) for name in names))
        config = config or path.with_name(kind.config_name or path.name)
        if not config.is_file():
            raise VcprepError(f"{path} needs the {config.name} that it was trained with. Put that beside it.")
        generator = kind.parse(path, stored, config)
    except (AttributeError, LookupError, StopIteration, TypeError, ValueError, RuntimeError):
        raise VcprepError(
            f"{path} is not a voice model of RVC, Applio, so-vits-svc-fork or DDSP-SVC, or its config is not "
            "its own. Check the path."
        ) from None
    if not all(np.isfinite(array).all() for array in generator.weights.values()):
        raise VcprepError(f"The weights in {path} are not all numbers: its training broke down. Use an earlier one.")
    return kind, generator


def _arrays(tensors: dict[str, Any]) -> Arrays:
    """Leave out the posterior encoder, which only training uses."""
    return {name: tensor.detach().numpy() for name, tensor in tensors.items() if not name.startswith("enc_q.")}


def _unsupported(path: Path, what: str, remedy: str = "Convert with the trainer's own program.") -> VcprepError:
    return VcprepError(f"vcprep cannot use {path}: it is {what}. {remedy}")


def _parse_rvc(path: Path, stored: dict[str, Any], _config: Path) -> Generator:
    if "weight" not in stored:
        raise _unsupported(path, "a training checkpoint", "Give the small model that was saved with it.")
    if stored.get("version") != "v2" or not stored.get("f0", 1):
        raise _unsupported(path, "a version 1 model, or one without pitch")
    if (embedder := stored.get("embedder_model") or "contentvec") != "contentvec":
        raise _unsupported(path, f"a model for the encoder {embedder!r}, and not for ContentVec")
    weights = {}
    for name, array in _arrays(stored["weight"]).items():
        for newer, older in _OLDER_NAMES.items():
            name = name.replace(newer, older)
        weights[name] = array
    sizes = list(stored["config"])
    sizes[-3] = len(weights["emb_g.weight"])
    count = int(stored.get("speakers_id") or 1)  # Applio stores the most when it does not know
    speakers = {str(number): number for number in range(count)} if 1 < count < MOST_SPEAKERS else {}
    config = {"config": sizes, "vocoder": stored.get("vocoder") or "HiFi-GAN"}
    return Generator(weights, config, int(sizes[-1]), int(sizes[-1]) // 100, speakers)


def _parse_sovits(path: Path, stored: dict[str, Any], config_path: Path) -> Generator:
    config = files.read_json(config_path)
    if (data := config["data"]).get("contentvec_final_proj", True) or config["model"]["ssl_dim"] != _CONTENT_WIDTH:
        raise _unsupported(path, "a legacy model, for 256 features")
    speakers = {name: int(number) for name, number in config["spk"].items()}
    return Generator(_arrays(stored["model"]), config, data["sampling_rate"], data["hop_length"], speakers)


def _parse_ddsp(path: Path, stored: dict[str, Any], config_path: Path) -> Generator:
    import yaml

    try:
        config = yaml.safe_load(files.read_text(config_path))
    except yaml.YAMLError as error:
        raise ValueError(error) from None
    if (data := config["data"])["encoder"] != "contentvec768l12" or config["model"]["type"] != "CombSubSuperFast":
        raise _unsupported(path, "not a CombSubSuperFast model for ContentVec")
    count = config["model"]["n_spk"] or 1
    speakers = {str(number + 1): number for number in range(count)} if count > 1 else {}
    return Generator(_arrays(stored["model"]), config, data["sampling_rate"], data["block_size"], speakers)


def _rvc_features(generator: Generator, data: PieceData) -> Arrays:
    frames = np.arange(len(data.audio) // generator.hop)
    f0_hz, voiced = data.pitch_at(frames / 100)
    content = data.content[np.minimum(frames // 2, len(data.content) - 1)]
    return {"content": content, "f0_hz": f0_hz, "coarse": coarse_pitch(f0_hz), "voiced": voiced}


def _sovits_features(generator: Generator, data: PieceData) -> Arrays:
    frames = np.arange(len(data.audio) // generator.hop)
    f0_hz, voiced = data.pitch_at((frames + 0.5) * generator.hop / generator.sample_rate)
    return {"content": data.content[frames * len(data.content) // len(frames)], "f0_hz": f0_hz, "voiced": voiced}


def _ddsp_features(generator: Generator, data: PieceData) -> Arrays:
    hop = generator.hop
    times_s = np.arange(len(data.audio) // hop + 1) * hop / generator.sample_rate
    power = np.pad(data.audio**2, hop // 2, mode="reflect")[: len(times_s) * hop].reshape(-1, hop).mean(1)
    return {
        "content": data.content[np.minimum(np.rint(times_s * 50).astype(int), len(data.content) - 1)],
        "f0_hz": np.maximum(data.pitch_at(times_s)[0], generator.config["data"]["f0_min"]),
        "volume": np.sqrt(power),
    }


RVC = ModelFormat(("applio", "rvc"), "enc_p.emb_phone.", None, _parse_rvc, _rvc_features)
SOVITS = ModelFormat(("so-vits-svc-fork",), "emb_uv.", "config.json", _parse_sovits, _sovits_features)
DDSP = ModelFormat(("ddsp-svc",), "unit2ctrl.", "config.yaml", _parse_ddsp, _ddsp_features)
FORMATS = (RVC, SOVITS, DDSP)

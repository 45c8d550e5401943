"""Find a Whisper model's files, without loading torch."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from vcprep.errors import ModelError
from vcprep.models.download import OFFLINE, cause_of, download, in_hub_cache, is_offline
from vcprep.models.hub import HUB_NAME, weight_files, weights_identity
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.machine.devices import Device, precision_for
from vcprep.runtime.machine.record import Gpu
from vcprep.runtime.names import fingerprint

BASE, SMALL, TURBO = "openai/whisper-base", "openai/whisper-small", "openai/whisper-large-v3-turbo"
SENTENCE_MODEL = BASE  # for --sentences on every machine, so that the same recording gives the same cuts
_SHORT_NAME = re.compile(r"(tiny|base|small|medium)(\.en)?|large(-v\d)?(-turbo)?")
_SETTINGS, _VOCABULARIES = ("config.json", "generation_config.json"), ("vocab.json", "tokenizer.json")
_TURBO_BYTES, _SMALL_RAM_BYTES = 3.24e9, 6 * files.GB
_VRAM_PER_WEIGHT = 2.3  # what a batch holds grows with the model and its precision, as the weights do


@dataclass(frozen=True)
class WhisperSource:
    name: str  # the hub name, or the folder's absolute path
    folder: Path
    key: str  # the same weights give the same key, wherever they lie
    languages: tuple[str, ...]
    weight_bytes: int  # in fp32
    misses_silence: bool = False  # turbo's decoder was cut down, and gives no-speech a probability of 1e-10 always


def fits(gpu: Gpu, weight_bytes: float) -> bool:
    """Whether a model fits on a card. `weight_bytes` is in fp32, which a card without tensor cores must use."""
    held_bytes = weight_bytes if precision_for(gpu)[0] == "fp32" else weight_bytes / 2
    return gpu.vram_free_gb >= _VRAM_PER_WEIGHT * held_bytes / 2**30


def default_model(device: Device | None, ram_bytes: float) -> str:
    """Choose turbo if a card has room: it makes far fewer errors, but on a CPU takes as long as the speech."""
    if device and device.gpu and fits(device.gpu, _TURBO_BYTES):
        return TURBO
    return SMALL if ram_bytes >= _SMALL_RAM_BYTES else BASE


def find_whisper(context: Context, name: str) -> WhisperSource:
    """Find or download a model by name or folder. A folder called "base" that holds no model is passed over."""
    short = name.lower().removeprefix("openai/").removeprefix("whisper-")
    short = "large-v3-turbo" if short == "turbo" else short
    official = f"openai/whisper-{short}" if _SHORT_NAME.fullmatch(short) else None
    if local := os.path.isdir(name) and (_is_whisper(Path(name)) or not (official or _downloaded(name))):
        folder = Path(name).resolve()
    else:
        name = official or name
        folder = _downloaded(name) or _fetch(context, name)
    if not _is_whisper(folder):
        raise ModelError(
            f"{name} is not a Whisper model as Transformers saves it, with config.json, generation_config.json, "
            f"tokenizer.json and model.safetensors. Give --model such a folder, or a name such as {SMALL}."
        )
    config = files.read_json(folder / "config.json")
    tokens = files.read_json(folder / "generation_config.json").get("lang_to_id") or ["<|en|>"]
    layers = 12 * config["encoder_layers"] + 16 * config["decoder_layers"]
    return WhisperSource(
        name=str(folder) if local else name,
        folder=folder,
        key=f"whisper{config['d_model']}-{fingerprint(weights_identity(folder), 8)}",
        languages=tuple(token.strip("<|>") for token in tokens),
        weight_bytes=4 * config["d_model"] * (layers * config["d_model"] + 2 * config["vocab_size"]),
        misses_silence=config["decoder_layers"] < config["encoder_layers"],
    )


def read_vocabulary(folder: Path) -> dict[int, str]:
    path = next(path for name in _VOCABULARIES if (path := folder / name).is_file())
    stored = files.read_json(path)
    return {number: token for token, number in (stored if path.stem == "vocab" else stored["model"]["vocab"]).items()}


def _is_whisper(folder: Path) -> bool:
    return (
        all(os.path.isfile(folder / name) for name in _SETTINGS)
        and any((folder / name).is_file() for name in _VOCABULARIES)
        and any(path.suffix == ".safetensors" for path in weight_files(folder))
        and files.read_json(folder / "config.json").get("model_type") == "whisper"
    )


def _downloaded(name: str) -> Path | None:
    """Return the folder of the model with that Hugging Face name, if it needs no download."""
    if not HUB_NAME.fullmatch(name):
        return None
    if (given := os.environ.get("VCPREP_MODELS")) and _is_whisper(folder := Path(given, name.rpartition("/")[2])):
        return folder
    return cached.parent if (cached := in_hub_cache(name, "config.json")) and _is_whisper(cached.parent) else None


def _fetch(context: Context, name: str) -> Path:
    if not HUB_NAME.fullmatch(name):
        raise ModelError(f"The model {name} is neither a folder nor a Hugging Face name such as {SMALL}.")
    own_name, why = name.rpartition("/")[2], OFFLINE
    if not is_offline():
        context.say(f"Downloading the speech recogniser {name}. This happens once.")
        try:
            weights = ("model.safetensors", "model.safetensors.index.json", "model-*.safetensors")
            return download(context, name, [*_SETTINGS, *_VOCABULARIES, *weights])
        except Exception as error:
            context.check()
            why = cause_of(error)
    raise ModelError(
        f"{name} could not be downloaded ({why}). Check the name and the connection; where huggingface.co is blocked, "
        f"set HF_ENDPOINT to a mirror. Or fetch it on another machine with `hf download {name} "
        f"--local-dir {own_name}`, and put that in a folder that the variable VCPREP_MODELS names."
    )

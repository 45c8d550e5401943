"""The small pretrained models: fetched once from their makers and checked by hash, or taken from `VCPREP_MODELS`."""

import hashlib
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from vcprep.errors import ModelError
from vcprep.models.download import OFFLINE, cause_of, download_address, is_offline
from vcprep.runtime import files, temporary, wording
from vcprep.runtime.cache import cache_folder
from vcprep.runtime.context import Context

_TRIES, _OPTIONAL_TRIES = 4, 2
_RETRY_AFTER_S = 600  # after a failed download, for commands that can do without


@dataclass(frozen=True)
class ModelFile:
    name: str  # as its makers call it
    url: str
    sha256: str
    bytes: int
    credit: str


_FIRE_RED = "https://raw.githubusercontent.com/FireRedTeam/FireRedVAD/c30ec49e8cc69642b0ee65362eba11b9d11c6e54/pretrained_models/onnx_models"
EVENTS = ModelFile(
    "fireredvad_aed.onnx",
    f"{_FIRE_RED}/fireredvad_aed.onnx",
    "4ec27ccd86b16c38aec043215d5d2e528c07eb3b7bad8f14d636633166cff137",
    2_390_544,
    "FireRedVAD by the FireRed team, under Apache-2.0",
)
EVENT_STATISTICS = ModelFile(
    "cmvn.ark",
    f"{_FIRE_RED}/cmvn.ark",
    "c87f6f13edf0f0ec7535ddfc9cc3387d9268cb234b70182d566c5e2edf3ca473",
    1311,
    EVENTS.credit,
)
SPEAKERS = ModelFile(
    "campplus_cn_en_common.pt",
    "https://modelscope.cn/models/iic/speech_campplus_sv_zh_en_16k-common_advanced/resolve/v1.0.0/campplus_cn_en_common.pt",
    "92f29b94e6948786a26778c9e302525d185bb08c8b9f5252ed98776902840199",
    28_044_640,
    "CAM++ by 3D-Speaker, under Apache-2.0",
)
SEGMENTATION = ModelFile(
    "model.onnx",
    "https://huggingface.co/onnx-community/pyannote-segmentation-3.0/resolve/733a93b6473d019a773298e08cefa686894b1854/onnx/model.onnx",
    "057ee564753071c0b09b5b611648b50ac188d50846bff5f01e9f7bbf1591ea25",
    5_986_908,
    "segmentation-3.0 by pyannote, under MIT",
)
DENOISER = ModelFile(
    "DeepFilterNet3_onnx.tar.gz",
    "https://raw.githubusercontent.com/Rikorose/DeepFilterNet/d375b2d8309e0935d165700c91da9de862a99c31/models/DeepFilterNet3_onnx.tar.gz",
    "c94d91f70911001c946e0fabb4aa9adc37045f45a03b56008cb0c8244cb63616",
    7_983_136,
    "DeepFilterNet3 by Hendrik Schröter, under MIT or Apache-2.0",
)
FOR_DIARIZATION = (EVENTS, EVENT_STATISTICS, SEGMENTATION, SPEAKERS)


def user_copy(name: str) -> Path | None:
    folder = os.environ.get("VCPREP_MODELS")
    return path if folder and (path := Path(folder, name)).is_file() else None


def find(model: ModelFile) -> Path | None:
    """Return a model's path, or None if it must be downloaded. Only a file with the makers' hash is returned."""
    if given := user_copy(model.name):
        if not has_right_hash(given, model):
            raise ModelError(f"{given} is not its makers' file, or is cut short. Fetch it again: {model.url}")
        return given
    cached = cache_folder("models") / model.name
    return cached if cached.is_file() and has_right_hash(cached, model) else None


def path_of(model: ModelFile) -> Path:
    """Return a model's path, downloading it if need be, as a worker on another machine may have to."""
    return find(model) or fetch(Context(), [model])[0]


def has_right_hash(path: Path, model: ModelFile) -> bool:
    return _hash(path, (status := path.stat()).st_size, status.st_mtime_ns) == model.sha256


@cache
def _hash(path: Path, *_stamp: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fetch(context: Context, models: Sequence[ModelFile], *, optional: bool = False) -> list[Path]:
    """Download any missing models, and return all their paths. If `optional`, a recent failure is not tried again."""
    if wanted := [model for model in models if not find(model)]:
        failure, why = cache_folder("models") / "last-failure", None
        if is_offline():
            why = OFFLINE
        elif optional and failure.exists() and time.time() - failure.stat().st_mtime < _RETRY_AFTER_S:
            why = "that failed a moment ago"
        elif why := _download_all(context, wanted, _OPTIONAL_TRIES if optional else _TRIES):
            with suppress(OSError):
                files.write_bytes(failure, b"")
        if why:
            raise ModelError(
                f"Pretrained models could not be downloaded: {why}. Fetch these on any computer, and "
                f"put them in {cache_folder('models')}, or in a folder that the variable VCPREP_MODELS names:"
                + "".join(f"\n  {model.url}" for model in wanted if not find(model))
            )
    return [path for model in models if (path := find(model))]


def _download_all(context: Context, models: Sequence[ModelFile], tries: int) -> str | None:
    """Download the models into the cache, and return why that failed, if it did."""
    total, folder = sum(model.bytes for model in models), cache_folder("models")
    credits = "; ".join(dict.fromkeys(model.credit for model in models))
    context.say(f"Downloading {wording.size(total)} of models, once: {credits}.")
    with context.progress("Downloading", total) as meter:
        for model in models:
            unfinished = temporary.name_beside(folder / model.name)
            try:
                folder.mkdir(parents=True, exist_ok=True)
                temporary.remove_abandoned(folder)
                download_address(context, meter, model.url, unfinished, tries=tries)
                if not has_right_hash(unfinished, model):
                    return f"what came as {model.name} is not its makers' file"
                files.replace(unfinished, folder / model.name)
            except OSError as error:  # as all of requests' errors are
                return f"{model.name} did not arrive ({cause_of(error)})"
            finally:
                temporary.remove(unfinished)
    return None


def onnx_session(model: Path | bytes) -> Any:
    """Open a model on one thread: a process for each core is faster than threads, and always gives the same bytes."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for a program that imported it before vcprep, and for Windows' tracing
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    data = model if isinstance(model, bytes) else model.read_bytes()
    return onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])

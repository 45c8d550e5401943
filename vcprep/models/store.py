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
from vcprep.runtime import files, temporary, wording
from vcprep.runtime.cache import cache_folder
from vcprep.runtime.context import Context, Meter

_TIMEOUTS_S = (3, 5)  # to connect, and between bytes
_REST_S = 600  # after a failed download, for commands that can do without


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
DENOISER = ModelFile(
    "DeepFilterNet3_onnx.tar.gz",
    "https://raw.githubusercontent.com/Rikorose/DeepFilterNet/d375b2d8309e0935d165700c91da9de862a99c31/models/DeepFilterNet3_onnx.tar.gz",
    "c94d91f70911001c946e0fabb4aa9adc37045f45a03b56008cb0c8244cb63616",
    7_983_136,
    "DeepFilterNet3 by Hendrik Schröter, under MIT or Apache-2.0",
)
FOR_HEARING = (EVENTS, EVENT_STATISTICS, SPEAKERS)


def is_offline() -> bool:
    return bool(os.environ.get("VCPREP_OFFLINE"))


def given_copy(name: str) -> Path | None:
    folder = os.environ.get("VCPREP_MODELS")
    return path if folder and (path := Path(folder, name)).is_file() else None


def find(model: ModelFile) -> Path | None:
    """Only a file with the makers' hash is ever handed out."""
    if given := given_copy(model.name):
        if not _is_whole(given, model):
            raise ModelError(f"{given} is not its makers' file, or is cut short. Fetch it again: {model.url}")
        return given
    cached = cache_folder("models") / model.name
    return cached if cached.is_file() and _is_whole(cached, model) else None


def path_of(model: ModelFile) -> Path:
    """For a worker. One on another machine may have to fetch its own."""
    return find(model) or fetch(Context(), [model])[0]


def _is_whole(path: Path, model: ModelFile) -> bool:
    return _hash(path, (status := path.stat()).st_size, status.st_mtime_ns) == model.sha256


@cache
def _hash(path: Path, *_stamp: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fetch(context: Context, models: Sequence[ModelFile], *, optional: bool = False) -> list[Path]:
    """An `optional` call does not wait again for a network that has just failed."""
    if wanted := [model for model in models if not find(model)]:
        failure, why = cache_folder("models") / "last-failure", None
        if is_offline():
            why = "VCPREP_OFFLINE is set"
        elif optional and failure.exists() and time.time() - failure.stat().st_mtime < _REST_S:
            why = "that failed a moment ago"
        elif why := _download_all(context, wanted):
            with suppress(OSError):
                files.write_bytes(failure, b"")
        if why:
            raise ModelError(
                f"The models that hear voices could not be downloaded: {why}. Fetch these on any computer, and "
                f"put them in {cache_folder('models')}, or in a folder that the variable VCPREP_MODELS names:"
                + "".join(f"\n  {model.url}" for model in wanted if not find(model))
            )
    return [path for model in models if (path := find(model))]


def _download_all(context: Context, models: Sequence[ModelFile]) -> str | None:
    """Returns why it failed, if it did."""
    import pooch

    total, folder = sum(model.bytes for model in models), cache_folder("models")
    credits = "; ".join(dict.fromkeys(model.credit for model in models))
    context.say(f"Downloading {wording.size(total)} of models, once: {credits}.")
    with context.progress("Downloading", total) as meter:
        for model in models:
            unfinished = temporary.name_beside(folder / model.name)
            try:
                folder.mkdir(parents=True, exist_ok=True)
                temporary.remove_abandoned(folder)
                pooch.HTTPDownloader(_Bar(context, meter), 2**16, timeout=_TIMEOUTS_S)(model.url, str(unfinished), None)
                if pooch.file_hash(unfinished) != model.sha256:
                    return f"what came as {model.name} is not its makers' file"
                files.replace(unfinished, folder / model.name)
            except OSError as error:  # as all of requests' errors are
                return f"{model.name} did not arrive ({error.strerror or type(error).__name__})"
            finally:
                temporary.remove(unfinished)
    return None


class _Bar:
    """What pooch tells its progress to."""

    def __init__(self, context: Context, meter: Meter) -> None:
        self._context, self._meter, self._is_over = context, meter, False

    def update(self, number_of_bytes: int) -> None:
        self._context.check()
        self._meter.advance(0 if self._is_over else number_of_bytes)

    def reset(self) -> None:
        self._is_over = True  # it is about to count the whole file again

    close = reset


def onnx_session(model: Path | bytes) -> Any:
    """On one thread: a process for each core is faster than threads, and gives the same bytes on any number."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    data = model if isinstance(model, bytes) else model.read_bytes()
    return onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])

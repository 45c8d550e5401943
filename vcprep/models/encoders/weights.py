"""A Transformers checkpoint's tensors, read one at a time, so that what is not needed is never in memory."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor

from vcprep.errors import VcprepError
from vcprep.models.hub import weight_files

_PREFIXES = ("model.", "hubert.", "wav2vec2.")  # of the models that have a head on top


class Weights:
    """Returns tensors by name, as fp32 on the device. Products are to run in `dtype`, or in int8 if it `quantizes`."""

    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype, *, quantizes: bool = False) -> None:
        self._folder, self.device, self.dtype, self.quantizes = folder, device, dtype, quantizes
        self._readers: dict[str, Callable[[], Tensor]] = {}
        for path in weight_files(folder):
            if path.suffix == ".bin":  # `find_encoder` admits these only from the hub, or from a trainer's own folder
                stored = torch.load(path, "cpu", weights_only=True)
                self._readers |= {_plain_name(name): partial(stored.pop, name) for name in stored}
            else:
                with safe_open(path, "pt") as file:
                    self._readers |= {_plain_name(name): partial(_read, path, name) for name in file.keys()}  # noqa: SIM118

    def get(self, name: str) -> Tensor | None:
        """Return a tensor, or None if it is absent or was read before."""
        read = self._readers.pop(name, None)
        return read().to(self.device, torch.float32) if read else None

    def __getitem__(self, name: str) -> Tensor:
        if (tensor := self.get(name)) is None:
            raise VcprepError(f"The encoder in {self._folder} lacks weights such as {name}. Download it again.")
        return tensor


def _plain_name(name: str) -> str:
    name = name.replace("parametrizations.weight.original0", "weight_g")
    name = name.replace("parametrizations.weight.original1", "weight_v")
    return name.partition(".")[2] if name.startswith(_PREFIXES) else name


def _read(path: Path, name: str) -> Tensor:
    with safe_open(path, "pt") as file:  # a copy, so that the file's pages are let go at once
        return file.get_tensor(name).clone()

"""WavLM, and the large models of HuBERT and wav2vec2, through Transformers."""

import threading
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from vcprep.errors import VcprepError


class TransformersEncoder:
    def __init__(self, folder: Path, device: torch.device, dtype: torch.dtype, output_layers: tuple[int, ...]) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        model, report = transformers.AutoModel.from_pretrained(
            folder, dtype=torch.float32, weights_only=True, output_loading_info=True
        )
        if missing := [key for key in report["missing_keys"] if "encoder." in key]:
            raise VcprepError(f"The encoder in {folder} lacks weights such as {min(missing)}. Download it again.")
        self._model: Any = model.eval().to(device)
        self._device, self._dtype, self._ends_last = device, dtype, output_layers[-1] == len(model.encoder.layers)
        self._hooked = threading.local()  # threads share the model
        for number in output_layers:
            model.encoder.layers[number - 1].register_forward_hook(self._keep_output)

    def _keep_output(self, _layer: Any, _inputs: Any, output: Any) -> None:
        self._hooked.outputs.append(output[0] if isinstance(output, tuple) else output)

    def _precision(self) -> AbstractContextManager[object]:
        return nullcontext() if self._dtype == torch.float32 else torch.autocast(self._device.type, self._dtype)

    def front(self, clip: Tensor) -> Tensor:
        with self._precision():
            front = self._model.feature_projection(self._model.feature_extractor(clip[None]).transpose(1, 2))
        return (front[0] if isinstance(front, tuple) else front)[0]

    def layers(self, hidden: Tensor, mask: Tensor | None) -> list[Tensor]:
        outputs = self._hooked.outputs = list[Tensor]()
        with self._precision():
            last = self._model.encoder(hidden, attention_mask=mask)[0]
        return [*outputs[:-1], last] if self._ends_last else outputs  # after the closing norm, where there is one

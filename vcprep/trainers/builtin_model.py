"""Find a built-in model or checkpoint, and load it for converting."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from vcprep.conversion.converter import Converter
from vcprep.conversion.survey import conversion_threads
from vcprep.dataset.folder import Dataset, is_dataset
from vcprep.errors import VcprepError
from vcprep.models.hub import DEFAULT_ENCODER, find_encoder
from vcprep.runtime.context import Context
from vcprep.runtime.machine.devices import CPU
from vcprep.runtime.machine.drivers import find_gpus
from vcprep.runtime.shell import shown
from vcprep.voice.model.archive import MODEL_FILE, read_metadata
from vcprep.voice.training.checkpoints import checkpoint_paths


class BuiltinModel:
    def __init__(self, given: Path, device: str | None) -> None:
        """`given` is a dataset, a run's folder, a model file or a checkpoint."""
        self.file, self._device = _model_file(given), device
        self._about = read_metadata(self.file)
        self.speakers = self._about.speakers

    def load(self, context: Context, speaker: str, encoder: str | None) -> Converter:
        about = self._about
        found = find_encoder(context, encoder or about.encoder or _encoder_beside(self.file))
        if not found.made(about.encoder_key):
            raise VcprepError(
                f"This model was trained on {about.encoder or 'another encoder'}, and {found.name} has other weights. "
                "Name the same with --encoder."
            )
        with ThreadPoolExecutor(1) as pool:  # the probe waits for a child process, and the imports take as long
            choosing = pool.submit(context.device) if self._device or find_gpus() else None
            import torch

            from vcprep.models.content import load_encoder
            from vcprep.voice.inference import VoiceConverter
            from vcprep.voice.model.voice import Voice
        # With no card known to any driver or to torch, there is nothing for a probe to find.
        chosen = choosing.result() if choosing else context.device() if _sees_gpu(torch) else CPU
        assert chosen
        torch.set_num_threads(conversion_threads())
        voice = Voice.load(self.file, torch.device(chosen.name))
        return VoiceConverter(voice, self.speakers.index(speaker), load_encoder(found, chosen.name))


def _sees_gpu(torch: ModuleType) -> bool:
    return bool(torch.cuda.is_available() or torch.xpu.is_available() or torch.backends.mps.is_available())


def _model_file(given: Path) -> Path:
    candidates = (given, given / "runs/builtin" / MODEL_FILE, given / MODEL_FILE)
    if path := next((path for path in candidates if path.is_file()), None):
        return path
    if kept := checkpoint_paths(given / "runs/builtin"):
        raise VcprepError(f"{given} has no model file, but a checkpoint will do. Name {kept[0]} in its place.")
    if is_dataset(given):
        raise VcprepError(f"{given} has no built-in model yet. Train one with: vcprep train {shown([given])}")
    raise VcprepError(f"{given} is neither a vcprep dataset nor a model file. Check the path.")


def _encoder_beside(checkpoint: Path) -> str:
    """Find the encoder of an older checkpoint, which does not name it, from its run's model or its dataset."""
    with suppress(VcprepError, OSError):
        return str(read_metadata(checkpoint.resolve().parent.parent / MODEL_FILE).encoder)
    root = next(filter(is_dataset, checkpoint.resolve().parents), None)
    return (root and Dataset(root).choices.encoder) or DEFAULT_ENCODER

"""The model's sizes, and what each costs. Nothing here needs torch, so another machine can be planned for."""

from dataclasses import dataclass, replace

from vcprep.runtime.files import GB
from vcprep.sizing.cost import Cost
from vcprep.voice.vocoder import NEWEST
from vcprep.voice.vocoder.frames import FRAMES_PER_CONTENT

WINDOW = 64  # content frames in one item of a batch: 1.28 s
WINDOW_S = WINDOW / 50
_MAX_PERTURBATIONS = 12
_SCARCE_S = 300


@dataclass(frozen=True)
class Size:
    width: int
    content_blocks: int  # at 50 frames a second
    frame_blocks: int  # at 100
    perturbed_minutes: float  # how much perturbed speech is made to train on
    largest_batch: int
    # Minutes of one voice are soon overfitted, and the sooner the larger the model.
    dropout: float
    varied: bool  # windows are stretched in time, and the pitch that the network sees is detuned

    def trained_on(self, seconds: float) -> "Size":
        """Add dropout and augmentation for little speech: even the small model overfits three minutes quickly."""
        return replace(self, dropout=0.4, varied=True) if seconds < _SCARCE_S else self

    def perturbations(self, seconds: float) -> float:
        """Return the number of perturbed copies per clip. Under 1, only that share of the clips gets one."""
        copies = 60 * self.perturbed_minutes / seconds
        return copies if copies < 1 else min(round(copies), _MAX_PERTURBATIONS, round(self.perturbed_minutes / 8))


SIZES = {
    "small": Size(192, 3, 2, 45, 16, dropout=0.25, varied=False),
    "medium": Size(256, 5, 2, 120, 32, dropout=0.35, varied=True),
    "large": Size(384, 6, 3, 360, 64, dropout=0.35, varied=True),
}


def cost(size: Size, dimensions: int, seconds: float) -> Cost:
    """Estimate the memory that training needs. Every item has the same length, so only the total duration matters."""
    blocks = size.content_blocks + size.frame_blocks
    parameters = size.width * (dimensions + NEWEST.columns) + (4 * blocks + 2) * size.width**2
    block_frames = WINDOW * (size.content_blocks + FRAMES_PER_CONTENT * size.frame_blocks + 3)
    floats_per_item = 9 * size.width * block_frames + WINDOW * (4 * dimensions + 30 * NEWEST.columns)
    stored_per_second = 2 * 50 * dimensions * (1 + size.perturbations(seconds)) + 2 * 100 * NEWEST.columns
    return Cost(
        model_bytes=4
        * 8
        * parameters,  # weights, gradients, moments, average, and a model and checkpoint being written
        item_bytes=4 * 1.3 * floats_per_item,
        process_bytes=0.5 * GB,
        worker_bytes=0.08 * GB,
        loaded_item_bytes=0,  # its workers use pipes
        data_bytes=seconds * stored_per_second,
        items=max(1, round(seconds / WINDOW_S)),
        largest_batch=size.largest_batch,
        largest_cpu_batch=min(size.largest_batch, 32),
        batches_per_epoch=3,
        keys=(
            *("batch_size", "num_workers", "precision", "device", "threads", "prefetch"),
            *("data_on_device", "processes", "model_size", "max_steps"),
        ),
    )

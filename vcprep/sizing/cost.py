"""Training settings, the memory that they need (`Cost`), and the memory that is available (`Budget`)."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from vcprep.runtime import wording
from vcprep.runtime.files import GB
from vcprep.runtime.machine.devices import DEVICE_PATTERN, Device, choose_device
from vcprep.runtime.machine.record import Machine
from vcprep.sizing.presets import ModelSize, Preset

_GPU_CONTEXT_BYTES = 0.5 * GB  # the runtime's own share of VRAM, and its workspaces
_GPU_RUNTIME_RAM_BYTES = 0.7 * GB
_HALF_PRECISION_SHARE = 0.7  # of activations: norms and losses stay in fp32
Value = int | str | bool  # of one setting
_Count = Annotated[int, Field(ge=1)]


@dataclass(frozen=True)
class Settings:
    """The `train` section of config.json."""

    batch_size: _Count  # for each process
    num_workers: Annotated[int, Field(ge=0)]
    precision: Literal["fp32", "fp16", "bf16"]
    device: Annotated[str, Field(pattern=f"^({DEVICE_PATTERN})$")]
    threads: _Count = 1
    prefetch: _Count = 2
    data_on_device: bool = False
    processes: _Count = 1
    model_size: ModelSize = "small"
    max_steps: _Count = 1
    cards: tuple[int, ...] = ()  # torch's index of each process's card; chosen at every start, and never stored


def device_of(machine: Machine, settings: Settings) -> Device:
    """Return the device of these settings. With several processes it covers all cards, not just the one named."""
    return choose_device(machine, settings.device.partition(":")[0] if settings.processes > 1 else settings.device)


@dataclass(frozen=True, kw_only=True)
class Cost:
    model_bytes: float  # weights, gradients and optimiser state
    item_bytes: float  # activations for one item of a worst-case batch, in fp32
    process_bytes: float  # the RAM of the training process before any tensor
    worker_bytes: float
    loaded_item_bytes: float  # one item on its way from a worker, through shared memory
    items: int  # in an epoch
    data_bytes: float | None = None  # the whole dataset, if the trainer can keep it on the device
    largest_batch: int = 64  # beyond this, a step teaches no more
    largest_cpu_batch: int = 64
    batches_per_epoch: int = 8  # the fewest worth having; it caps the batch on a small dataset
    fewest_workers: int = 0
    fixed_workers: int | None = None
    prefetch: int = 2
    precisions: tuple[str, ...] = ("fp32", "fp16", "bf16")
    gpu_kinds: tuple[str, ...] = ("cuda", "mps", "xpu")  # given any other, it trains on the CPU
    half_precision_on: tuple[str, ...] = ("cuda", "mps", "xpu")
    keys: tuple[str, ...] = ("batch_size", "num_workers", "precision", "device")  # the settings that it obeys

    def tensor_bytes(self, settings: Settings) -> float:
        per_item = self.item_bytes * (1 if settings.precision == "fp32" else _HALF_PRECISION_SHARE)
        return self.model_bytes + settings.batch_size * per_item + (self.data_bytes or 0) * settings.data_on_device

    def vram_bytes(self, settings: Settings) -> float:
        return 0 if settings.device == "cpu" else _GPU_CONTEXT_BYTES + self.tensor_bytes(settings)

    def shm_bytes(self, settings: Settings) -> float:
        in_flight = settings.num_workers * settings.prefetch * settings.batch_size
        return settings.processes * in_flight * self.loaded_item_bytes

    def ram_bytes(self, settings: Settings) -> float:
        shares_ram = settings.device in ("cpu", "mps")
        own = self.process_bytes + (self.tensor_bytes(settings) if shares_ram else _GPU_RUNTIME_RAM_BYTES)
        return settings.processes * (own + settings.num_workers * self.worker_bytes) + self.shm_bytes(settings)


@dataclass(frozen=True)
class Budget:
    ram_bytes: float
    vram_bytes: float
    shm_bytes: float

    @classmethod
    def everything_free(cls, machine: Machine, device: Device, processes: int = 1) -> "Budget":
        vram_gb = min((gpu.vram_free_gb for _, gpu in device.gpus[:processes]), default=0)
        return cls(
            machine.ram_free_gb * GB, vram_gb * GB, float("inf") if machine.shm_gb is None else machine.shm_gb * GB
        )

    @classmethod
    def free_for(cls, machine: Machine, settings: Settings) -> "Budget":
        return cls.everything_free(machine, device_of(machine, settings), settings.processes)

    @property
    def device_bytes(self) -> float:
        return self.vram_bytes or self.ram_bytes

    def under(self, preset: Preset) -> "Budget":
        def share(free_bytes: float, headroom_gb: float) -> float:
            # On a small machine, a fixed headroom would leave nothing.
            return min(free_bytes * preset.memory_share, max(free_bytes - headroom_gb * GB, 0.6 * free_bytes))

        ram, vram = share(self.ram_bytes, preset.ram_headroom_gb), share(self.vram_bytes, preset.vram_headroom_gb)
        return Budget(ram, vram, self.shm_bytes / 2)

    def exceeded_by(self, cost: Cost, settings: Settings) -> str | None:
        """Describe the memory that would run out, in words that follow "needs", or return None if the settings fit."""
        for what, needed, allowed in (
            ("VRAM", cost.vram_bytes(settings), self.vram_bytes),
            ("RAM", cost.ram_bytes(settings), self.ram_bytes),
            ("/dev/shm", cost.shm_bytes(settings), self.shm_bytes),
        ):
            if needed > allowed:
                return f"about {wording.size(needed)} of {what}, with {wording.size(allowed)} to be had"
        return None

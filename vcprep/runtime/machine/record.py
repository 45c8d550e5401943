"""The machine record. It needs only the standard library, because the installer uses it too."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

FORMAT = 1
Backend = Literal["cpu", "cuda", "rocm", "mps", "xpu"]
# How `torch_error` begins where the fault is not torch's.
NO_VISUAL_CPP = "the Microsoft Visual C++ Redistributable is not installed"
PYTHON_FAILED = "that Python does not start"
IMPORT_HUNG = "importing it did not finish in three minutes"


@dataclass(frozen=True)
class Gpu:
    vendor: Literal["nvidia", "amd", "intel", "apple"]
    name: str
    vram_gb: float
    vram_free_gb: float
    capability: str | None = None  # NVIDIA's compute capability, such as "6.1"
    driver: str | None = None

    @property
    def generation(self) -> tuple[int, int] | None:
        major, _, minor = (self.capability or "").partition(".")
        return (int(major), int(minor or 0)) if self.vendor == "nvidia" and (major + minor).isdecimal() else None


@dataclass(frozen=True)
class Torch:
    version: str
    backend: Backend
    arch_list: list[str] = field(default_factory=list)
    gpu_error: str | None = None  # why a GPU build could not start the card, or run a first operation on it
    threads: int | None = None


@dataclass(frozen=True)
class Machine:
    os: Literal["linux", "windows", "macos"]
    cpus: int
    ram_gb: float
    ram_free_gb: float
    swap_used_gb: float = 0.0
    shm_gb: float | None = None
    gpus: list[Gpu] = field(default_factory=list)
    torch: Torch | None = None
    torch_error: str | None = None  # why importing torch failed
    python: str | None = None  # the interpreter whose torch this is
    cpu_name: str | None = None
    disk_free_gb: float | None = None
    on_battery: bool = False
    format: int = FORMAT
    python_version: str | None = None
    packages: dict[str, str] = field(default_factory=dict)  # torch, its companions and NumPy, as pip knows them
    hidden_gpus: list[str] = field(default_factory=list)  # named only where CUDA_VISIBLE_DEVICES leaves none

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def identity(self) -> str:
        """A key made of what stays the same from day to day. Measurements are cached under it."""
        torch = self.torch and (self.torch.version, self.torch.threads)
        return repr((self.os, self.cpu_name, self.cpus, round(self.ram_gb), [gpu.name for gpu in self.gpus], torch))

    @property
    def in_python(self) -> str:
        """The phrase " in PYTHON", to follow "torch" in a message, since a computer may have several."""
        return f" in {self.python}" if self.python else ""

    def __str__(self) -> str:
        cards = [f"{gpu.name} ({gpu.vram_free_gb:.1f} of {gpu.vram_gb:.1f} GB free)" for gpu in self.gpus]
        torch = f"torch {self.torch.version}" if self.torch else "no working torch"
        ram = f"{self.ram_free_gb:.1f} of {self.ram_gb:.1f} GB RAM free"
        return ", ".join([f"{self.cpus} cores", ram, *(cards or ["no GPU"]), torch])

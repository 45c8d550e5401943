"""From a folder of raw recordings to a voice-conversion training run that fits the machine.

The public API is `__all__`. Each name is loaded on first use, so importing vcprep costs nothing.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from vcprep.version import __version__ as __version__

# These libraries report to their makers unless they find this when they are imported. Every process of vcprep's begins
# here, on a cluster too, and every program that it starts inherits it.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

__all__ = [
    "Cancelled",
    "Message",
    "Progress",
    "VcprepError",
    "convert",
    "correct",
    "demo",
    "doctor",
    "exclude",
    "export",
    "features",
    "include",
    "measure_loudness",
    "report",
    "run",
    "slice",
    "stats",
    "status",
    "tidy",
    "track_pitch",
    "train",
    "transcribe",
    "tune",
    "ui",
]

if TYPE_CHECKING:
    from vcprep.audio.loudness import measure_loudness
    from vcprep.errors import Cancelled, VcprepError
    from vcprep.models.pitch import track_pitch
    from vcprep.pipeline.chain import demo, run
    from vcprep.pipeline.clips import slice
    from vcprep.pipeline.conversion import convert
    from vcprep.pipeline.curation import exclude, include, report
    from vcprep.pipeline.doctor.command import doctor
    from vcprep.pipeline.exporting import export
    from vcprep.pipeline.measuring import features, stats
    from vcprep.pipeline.overview import status
    from vcprep.pipeline.tidying import tidy
    from vcprep.pipeline.training import train, tune
    from vcprep.pipeline.transcribing import correct, transcribe
    from vcprep.runtime.events import Message, Progress
    from vcprep.web.server import ui

_HOMES = {
    "audio.loudness": ("measure_loudness",),
    "errors": ("Cancelled", "VcprepError"),
    "models.pitch": ("track_pitch",),
    "pipeline.chain": ("demo", "run"),
    "pipeline.doctor.command": ("doctor",),
    "pipeline.clips": ("slice",),
    "pipeline.conversion": ("convert",),
    "pipeline.curation": ("exclude", "include", "report"),
    "pipeline.exporting": ("export",),
    "pipeline.measuring": ("features", "stats"),
    "pipeline.overview": ("status",),
    "pipeline.tidying": ("tidy",),
    "pipeline.training": ("train", "tune"),
    "pipeline.transcribing": ("correct", "transcribe"),
    "runtime.events": ("Message", "Progress"),
    "web.server": ("ui",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            from vcprep.api import public

            found = getattr(import_module(f"vcprep.{module}"), name)
            return globals().setdefault(name, found if isinstance(found, type) else public(found))
    raise AttributeError(f"module 'vcprep' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

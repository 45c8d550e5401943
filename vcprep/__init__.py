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

if TYPE_CHECKING:
    from vcprep.audio.loudness import measure_loudness as measure_loudness
    from vcprep.errors import Cancelled as Cancelled
    from vcprep.errors import VcprepError as VcprepError
    from vcprep.models.pitch import track_pitch as track_pitch
    from vcprep.pipeline.chain import demo as demo
    from vcprep.pipeline.chain import run as run
    from vcprep.pipeline.clips import slice as slice
    from vcprep.pipeline.comparing import compare as compare
    from vcprep.pipeline.conversion import convert as convert
    from vcprep.pipeline.curation import exclude as exclude
    from vcprep.pipeline.curation import include as include
    from vcprep.pipeline.curation import report as report
    from vcprep.pipeline.curation import undo as undo
    from vcprep.pipeline.doctor.command import doctor as doctor
    from vcprep.pipeline.exporting import export as export
    from vcprep.pipeline.installing import install as install
    from vcprep.pipeline.measuring import features as features
    from vcprep.pipeline.measuring import stats as stats
    from vcprep.pipeline.mending import mend as mend
    from vcprep.pipeline.overview import status as status
    from vcprep.pipeline.packing import pack as pack
    from vcprep.pipeline.tidying import tidy as tidy
    from vcprep.pipeline.training import train as train
    from vcprep.pipeline.training import tune as tune
    from vcprep.pipeline.transcribing import correct as correct
    from vcprep.pipeline.transcribing import transcribe as transcribe
    from vcprep.runtime.events import Message as Message
    from vcprep.runtime.events import Progress as Progress
    from vcprep.web.server import ui as ui

_HOMES = {
    "audio.loudness": ("measure_loudness",),
    "errors": ("Cancelled", "VcprepError"),
    "models.pitch": ("track_pitch",),
    "pipeline.chain": ("demo", "run"),
    "pipeline.doctor.command": ("doctor",),
    "pipeline.clips": ("slice",),
    "pipeline.comparing": ("compare",),
    "pipeline.conversion": ("convert",),
    "pipeline.curation": ("exclude", "include", "report", "undo"),
    "pipeline.exporting": ("export",),
    "pipeline.installing": ("install",),
    "pipeline.measuring": ("features", "stats"),
    "pipeline.mending": ("mend",),
    "pipeline.overview": ("status",),
    "pipeline.packing": ("pack",),
    "pipeline.tidying": ("tidy",),
    "pipeline.training": ("train", "tune"),
    "pipeline.transcribing": ("correct", "transcribe"),
    "runtime.events": ("Message", "Progress"),
    "web.server": ("ui",),
}
__all__ = sorted(name for names in _HOMES.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            from vcprep.api import public as public

            found = getattr(import_module(f"vcprep.{module}"), name)
            return globals().setdefault(name, found if isinstance(found, type) else public(found))
    raise AttributeError(f"module 'vcprep' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

"""Print what torch says of itself and its devices, as JSON, after a line that describes its Python.

Run as a script, in its own process and perhaps by a trainer's much older Python: a broken torch can crash on import.
"""

from __future__ import annotations

import json
import platform
from contextlib import suppress
from typing import Any


def describe_python() -> dict[str, Any]:
    """Return the versions of Python and the packages, from pip's records, which work even if torch is broken."""
    packages = {}
    for name in ("torch", "torchaudio", "torchvision", "numpy"):
        with suppress(ImportError):  # the package is absent, or this is Python 3.7
            from importlib.metadata import version

            packages[name] = version(name)
    return {"python_version": platform.python_version(), "packages": {k: v for k, v in packages.items() if v}}


def describe(torch: Any) -> dict[str, Any]:
    backend = "cpu"
    if getattr(torch.version, "hip", None):
        backend = "rocm"  # it answers as "cuda" everywhere else
    elif torch.version.cuda:
        backend = "cuda"
    elif getattr(torch.version, "xpu", None):
        backend = "xpu"
    elif hasattr(torch.backends, "mps") and torch.backends.mps.is_available():
        backend = "mps"
    found = {"version": str(torch.__version__), "backend": backend, "threads": torch.get_num_threads(), "devices": []}
    try:
        if backend == "mps":
            limit = torch.mps.recommended_max_memory()
            found["devices"].append({"name": "Apple silicon", "total": limit, "free": limit})
        elif backend != "cpu":
            _describe_cards(torch, "xpu" if backend == "xpu" else "cuda", found)
    except Exception as error:
        found["gpu_error"] = (str(error).strip() or type(error).__name__).splitlines()[0]
    return found


def _describe_cards(torch: Any, kind: str, found: dict[str, Any]) -> None:
    api = getattr(torch, kind)
    api.init()  # raises with the driver's own words, where `is_available` would only say no
    if found["backend"] == "cuda":
        found["arch_list"] = api.get_arch_list()
    errors = []
    for index in range(api.device_count()):
        card = api.get_device_properties(index)
        entry = {"name": card.name, "total": card.total_memory, "free": card.total_memory}
        if found["backend"] == "cuda":
            entry["capability"] = f"{card.major}.{card.minor}"
        found["devices"].append(entry)
        try:
            entry["free"] = api.mem_get_info(index)[0]
            (torch.ones(2, device=f"{kind}:{index}") * 2).sum().item()  # a wrong build fails only at its first kernel
        except Exception as error:
            entry["free"] = 0
            errors.append(error)
    if errors and len(errors) == len(found["devices"]):
        raise errors[0]


if __name__ == "__main__":
    print("\n" + json.dumps(describe_python()), flush=True)

    import torch

    print("\n" + json.dumps(describe(torch)))

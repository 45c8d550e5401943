"""The user's cache, outside any dataset. Losing it costs time, and nothing else."""

import os
import shutil
from pathlib import Path

from vcprep.runtime.names import fingerprint


def cache_folder(topic: str) -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("VCPREP_CACHE") or user_cache_path("vcprep", appauthor=False)) / topic


def cache_file(topic: str, about: object) -> Path:
    return cache_folder(topic) / fingerprint(str(about), 16)


def forget_checks() -> None:
    shutil.rmtree(cache_folder("checked"), ignore_errors=True)

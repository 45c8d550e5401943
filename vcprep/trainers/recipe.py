"""`Recipe`: what `vcprep install` fetches for a trainer."""

from collections.abc import Mapping
from dataclasses import dataclass

PYTHON, TORCH = "3.12", "2.11.0"  # those of Applio's own installer, which suit the others too
CONTENTVEC_BYTES = 4 * 95e6  # HuBERT-base's parameters


@dataclass(frozen=True)
class Source:
    repository: str  # on GitHub
    commit: str
    sha256: str  # of its files, as `digest_of` takes it: GitHub does not promise the same bytes for an archive
    left_out: tuple[str, ...] = ()  # the folders that are not unpacked


@dataclass(frozen=True, kw_only=True)
class Recipe:
    title: str  # with its version
    licence: str
    source: Source | None = None
    program: str | None = None  # from PyPI, without its dependencies, some of which need a compiler
    packages: tuple[str, ...]  # those that training and converting import, apart from torch
    packages_bytes: float  # on disk
    weights: Mapping[str, str]  # from the path in its folder to the path on Hugging Face
    weights_bytes: float  # reckoned from their parameters, in fp32
    leftovers: tuple[str, ...] = ()  # patterns of what it writes for itself when it runs


def on_hub(repository: str, path: str) -> str:
    return f"{repository}/resolve/main/{path}"

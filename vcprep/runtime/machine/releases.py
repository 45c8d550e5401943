"""What PyTorch has published for each release. It needs only the standard library, because the installer uses it too.

The builds and Pythons are those of the release matrix in pytorch/test-infra.
"""

import re
from dataclasses import dataclass


def numbers(version: str) -> tuple[int, ...]:
    """The major and minor numbers: (2, 7) for "2.7.1+cu128"."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


@dataclass(frozen=True)
class Release:
    torch: str  # the last patch release; earlier ones have the same builds
    torchvision: str
    torchaudio: str
    pythons: tuple[int, int]  # the oldest and newest 3.x
    cuda: tuple[str, ...]  # the builds worth choosing, best first
    rocm: str

    def runs_on(self, python_version: str | None) -> bool:
        return not python_version or (3, self.pythons[0]) <= numbers(python_version) <= (3, self.pythons[1])

    @property
    def companions(self) -> dict[str, str]:
        return {"torchaudio": self.torchaudio, "torchvision": self.torchvision}


RELEASES = (
    Release("1.13.1", "0.14.1", "0.13.1", (7, 10), ("cu117",), "rocm5.2"),
    Release("2.0.1", "0.15.2", "2.0.2", (8, 11), ("cu118",), "rocm5.4.2"),
    Release("2.1.2", "0.16.2", "2.1.2", (8, 11), ("cu121", "cu118"), "rocm5.6"),
    Release("2.2.2", "0.17.2", "2.2.2", (8, 12), ("cu121", "cu118"), "rocm5.7"),
    Release("2.3.1", "0.18.1", "2.3.1", (8, 12), ("cu121", "cu118"), "rocm6.0"),
    Release("2.4.1", "0.19.1", "2.4.1", (8, 12), ("cu124", "cu118"), "rocm6.1"),
    Release("2.5.1", "0.20.1", "2.5.1", (9, 12), ("cu124", "cu118"), "rocm6.2"),
    Release("2.6.0", "0.21.0", "2.6.0", (9, 13), ("cu126", "cu118"), "rocm6.2.4"),
    Release("2.7.1", "0.22.1", "2.7.1", (9, 13), ("cu128", "cu126", "cu118"), "rocm6.3"),
    Release("2.8.0", "0.23.0", "2.8.0", (9, 13), ("cu128", "cu126"), "rocm6.4"),
    Release("2.9.1", "0.24.1", "2.9.1", (10, 14), ("cu130", "cu128", "cu126"), "rocm6.4"),
    Release("2.10.0", "0.25.0", "2.10.0", (10, 14), ("cu130", "cu128", "cu126"), "rocm7.1"),
    Release("2.11.0", "0.26.0", "2.11.0", (10, 14), ("cu130", "cu128", "cu126"), "rocm7.2"),
    # torchaudio 2.11 serves every later torch.
    Release("2.12.1", "0.27.1", "2.11.0", (10, 14), ("cu130", "cu126"), "rocm7.2"),
    Release("2.13.0", "0.28.0", "2.11.0", (10, 14), ("cu130", "cu126", "cu129"), "rocm7.2"),
    Release("2.14.1", "0.29.1", "2.11.0", (10, 14), ("cu130", "cu126"), "rocm7.2"),
    # cu134 exists too, but suits no card that cu132 does not.
    Release("2.15.0", "0.29.2", "2.11.1", (11, 15), ("cu132",), "rocm7.14"),
    Release("2.16.0", "0.29.2", "2.11.1", (11, 15), ("cu132",), "rocm10.0"),
)
LAST_WITH_CUDA_12 = (2, 14)  # and so the last for cards before Turing, and for drivers before 580
LINUX_ONLY = ("cu129",)
FIRST_XPU = (2, 6)
# The oldest and newest compute capability that each build has kernels for, in every release that lists it.
CAPABILITIES = {
    "cu117": ((5, 0), (8, 9)),
    **dict.fromkeys(("cu118", "cu121", "cu124", "cu126"), ((5, 0), (9, 0))),
    **dict.fromkeys(("cu128", "cu129", "cu130", "cu132"), ((7, 5), (12, 9))),
}


def release_of(version: str) -> Release | None:
    """Return the table's entry for a version, or None outside the table: builds come and go with every release."""
    return next((release for release in RELEASES if numbers(release.torch) == numbers(version)), None)


def is_too_new(version: str) -> bool:
    return numbers(version) > numbers(RELEASES[-1].torch)

"""The failures that are questions, which a front can put to the user."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vcprep.errors import VcprepError
from vcprep.runtime import wording
from vcprep.runtime.shell import shown

NO_CLEAR_SPEAKER = "No one clearly speaks most in these recordings, and a voice is trained on one person."


class Candidate(NamedTuple):
    name: str
    speaks_for: str
    sample: str  # the path of a clip

    def __str__(self) -> str:
        return f"{self.name} speaks for {self.speaks_for}. Listen to {self.sample}"


class VoiceChoiceError(VcprepError):
    """The user must say whose voice to keep. `command` does that, once `--voice` is added to it."""

    def __init__(self, people: Sequence[Candidate], command: Sequence[object]) -> None:
        super().__init__(people, command)
        self.people, self._command = people, command

    def __str__(self) -> str:
        choices = [(str(each), each.name) for each in self.people]
        choices += [("To train everyone, each as a speaker:", "each"), ("To keep it all as it was recorded:", "all")]
        lines = [f"  {about}\n    {shown([*self._command, '--voice', voice])}" for about, voice in choices]
        return "\n".join([f"{NO_CLEAR_SPEAKER} Choose one of these commands.", *lines])


@dataclass(frozen=True, kw_only=True)
class Offer:
    """What installing a trainer would fetch."""

    trainer: str
    title: str
    bytes: int  # on disk, roughly
    source: str
    weights: list[str]  # where they come from
    licence: str
    torch: str
    folder: str

    def __str__(self) -> str:
        return (
            f"{self.title}, in {self.folder}\n"
            f"  Size: about {wording.size(self.bytes)}\n"
            f"  Source: {self.source}, with its own Python, packages from PyPI, and torch {self.torch}\n"
            f"  Pretrained weights: {', '.join(self.weights)}\n"
            f"  Licence: {self.licence}. The terms of the weights are on their pages."
        )


class InstallQuestion(VcprepError):
    """A trainer is missing, and the user has not yet agreed to installing it."""

    def __init__(self, offer: Offer) -> None:
        super().__init__(offer)
        self.offer = offer

    def __str__(self) -> str:
        return (
            f"vcprep can install {self.offer}\nTo agree, run: vcprep install {self.offer.trainer} --yes\n"
            "If you have it already, give its folder to `train` with --trainer-path."
        )

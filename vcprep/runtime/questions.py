"""The failure that is a question, which a front can put to the user."""

from collections.abc import Sequence
from typing import NamedTuple

from vcprep.errors import VcprepError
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

"""Options that several commands take, and how a result is printed."""

import dataclasses
import json
import sys
from collections.abc import Callable, Sequence
from typing import Any

import click

import vcprep
from vcprep.runtime.questions import NO_CLEAR_SPEAKER, Candidate, InstallQuestion, VoiceChoiceError
from vcprep.runtime.startup import loading_modules

Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def is_attended() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())  # to Windows, NUL is a terminal too


def _ask_whose_voice(people: Sequence[Candidate]) -> str:
    from vcprep.cli.terminal import say

    choices = {each.name: str(each) for each in people} | {"each": "Everyone, each as a speaker"}
    say("\n".join([NO_CLEAR_SPEAKER, *(f"  {number}. {about}" for number, about in enumerate(choices.values(), 1))]))
    return list(choices)[click.prompt("Whose voice do you want?", type=click.IntRange(1, len(choices)), err=True) - 1]


def call(function: str, /, as_json: bool, **options: Any) -> Any:
    """Run a public function with the options that were given, so that its own defaults are the only ones."""
    with loading_modules():
        command = getattr(vcprep, function)
    given = {key: value for key, value in options.items() if value is not None}
    while True:
        try:
            result = command(**given)
            break
        except VoiceChoiceError as question:
            if not is_attended():
                raise VoiceChoiceError(question.people, ["vcprep", *sys.argv[1:]]) from None
            given["voice"] = _ask_whose_voice(question.people)
        except InstallQuestion as question:
            if not (is_attended() and click.confirm(f"vcprep can install {question.offer}\nInstall it?", err=True)):
                raise
            given["yes"] = True
    if result is not None:  # None in all but the first process under torchrun
        from vcprep.runtime.wording import printable

        print(json.dumps(dataclasses.asdict(result), indent=2) if as_json else printable(str(result)))
    return result


POSITIVE = click.IntRange(min=1)
dataset = click.argument("dataset", required=False)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
jobs = click.option(
    "--jobs", type=POSITIVE, metavar="N", help="Worker processes.  [default: all cores that RAM allows]"
)
workers = together(jobs, click.option("--cluster", metavar="ADDRESS", help="A Dask scheduler to run the work on."))
device = click.option("--device", metavar="NAME", help="cpu, cuda, cuda:1, mps or xpu.  [default: the best one]")
encoder = click.option("--encoder", metavar="NAME", help="Content encoder: a Hugging Face name or a folder.")
precision = click.option(
    "--precision", metavar="auto|fp32", help="Of the content features.  [default: auto, the fastest on this machine]"
)
pitch = click.option("--pitch", type=click.Choice(["swiftf0", "pyin"]), help="Pitch tracker.  [default: swiftf0]")
machine = click.option(
    "--machine", metavar="CARD | FILE", help='Another machine: its card, as "RTX 4090", or its record.'
)
track = click.option(
    "--track", metavar="N", help="Of a file with several, from 1.  [default: auto, the one with the voice]"
)
voice = click.option(
    "--voice",
    metavar="WHO",
    help="main (who speaks most), a person's name, an example file or folder, each (a speaker for everyone) or all."
    "  [default: auto, which leaves out other people before training or exporting]",
)
slicing = together(
    click.option("--max-seconds", type=float, help="The longest clip.  [default: 10]"),
    click.option("--min-seconds", metavar="S|off", help="The shortest clip. Lower it to keep grunts.  [default: 0.4]"),
    click.option(
        "--best", metavar="MINUTES|off", help="Keep only this much of each speaker: the cleanest, most varied."
    ),
    click.option("--sample-rate", type=int, help="Of the clips, in Hz.  [default: 44100]"),
    click.option("--lufs", type=float, help="Target loudness.  [default: -23]"),
    click.option(
        "--normalize",
        type=click.Choice(["clip", "recording", "off"]),
        help="Level each clip, each recording as a whole, or nothing.  [default: clip]",
    ),
    click.option(
        "--speaker", metavar="NAME", help="One name for all recordings, or `folders` for a speaker in each subfolder."
    ),
    voice,
    click.option("--clean/--no-clean", default=None, help="Leave out what has no voice; reduce hum, noise and reverb."),
    click.option("--separate/--no-separate", default=None, help="Take the voice out of songs. Slow."),
    click.option("--sentences/--no-sentences", default=None, help="Cut where sentences and clauses end."),
    track,
    click.option("--strict", is_flag=True, help="Fail if any file cannot be used in full."),
    click.option("--rebuild-missing", is_flag=True, help="Make deleted clips again."),
    click.option("--replace", is_flag=True, help="Set the earlier recordings' clips aside, and take another RAW."),
    workers,
)

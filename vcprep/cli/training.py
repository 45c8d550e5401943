"""The commands that tune, train and use a model."""

from typing import Any

import click

from vcprep import exports, trainers
from vcprep.cli import shared

_preset = click.option(
    "--preset", metavar="NAME", help="cpu, laptop, desktop, workstation, colab or a file.  [default: by the hardware]"
)
_trainer_place = shared.together(
    click.option("--trainer-path", metavar="PATH", help="Another trainer's folder or program."),
    click.option("--trainer-python", metavar="PATH", help="Its Python, if that is not inside its folder."),
)
_trainer = shared.together(
    click.option("--trainer", type=click.Choice(trainers.NAMES), help="[default: builtin]"), _trainer_place
)
_which_model = shared.together(
    click.option("--trainer", type=click.Choice(trainers.NAMES), help="[default: the one that trained last]"),
    click.option("--checkpoint", type=click.IntRange(min=0), metavar="STEP", help="In place of the chosen one."),
    _trainer_place,
)
_handing_over = shared.together(
    shared.encoder,
    shared.precision,
    click.option("--allow-encoder-mismatch", is_flag=True, help="Accept an encoder that the trainer does not use."),
    click.option("--from-scratch", is_flag=True, help="No pretrained weights; for builtin, begin a new model."),
    click.option("--exclude-flagged", is_flag=True, help="Exclude every clip that the report flags."),
    click.option("--batch-size", type=shared.POSITIVE, metavar="N", help="In place of the tuned value, this time."),
    click.option("--num-workers", type=click.IntRange(min=0), metavar="N", help="Likewise."),
    click.option("--name", help="Other trainers: the model's name.  [default: the speaker's]"),
    click.option("--model-rate", type=click.Choice(["32k", "40k", "48k"]), help="RVC and Applio.  [default: 40k]"),
    click.option("--pretrained", nargs=2, metavar="G D", help="Other trainers: starting weights."),
    click.option("--epochs", type=shared.POSITIVE, metavar="N", help="Other trainers: epochs in all."),
    click.option("--save-every", type=shared.POSITIVE, metavar="N", help="Other trainers: epochs between saves."),
)
_limits = shared.together(
    click.option("--max-steps", type=shared.POSITIVE, metavar="N", help="Steps in all, earlier runs included."),
    click.option("--max-minutes", type=click.FloatRange(min=0, min_open=True), metavar="M", help="Of this training."),
)
_yes = click.option("--yes", is_flag=True, help="Install the trainer, if it is missing, without asking.")
_training = shared.together(
    _preset,
    _trainer,
    _yes,
    shared.device,
    _limits,
    click.option("--dry-run", is_flag=True, help="Prepare, and show what would run."),
    _handing_over,
    shared.as_json,
)


@click.command()
@click.argument("raw")
@click.argument("out")
@shared.slicing
@_training
def run(**options: Any) -> None:
    """Do it all: slice, extract, report, tune and train."""
    shared.call("run", **options)


@click.command()
@shared.dataset
@_preset
@_trainer
@shared.machine
@shared.device
@click.option("--remeasure", is_flag=True, help="Run the trials again, though they are remembered.")
@shared.as_json
def tune(**options: Any) -> None:
    """Fit batch size, workers and precision to the machine."""
    shared.call("tune", **options)


@click.command()
@shared.dataset
@shared.voice
@shared.jobs
@_training
def train(**options: Any) -> None:
    """Train a model, or go on training it."""
    shared.call("train", **options)


@click.command()
@shared.dataset
@click.option("--trainer", type=click.Choice(trainers.NAMES), help="[default: the one that trained last]")
@click.option("--choose", metavar="STEP|best", help="Use this checkpoint from now on, or go by the scores again.")
@shared.as_json
def compare(**options: Any) -> None:
    """Score a run's checkpoints, hear each, and choose one."""
    shared.call("compare", **options)


@click.command()
@click.argument("model", metavar="DATASET_OR_MODEL")
@click.argument("source", metavar="INPUT")
@click.option("-o", "--output", required=True, help="A folder, or a file such as x.wav, x.mp3 or x.ogg.")
@_which_model
@click.option("--speaker", metavar="NAME", help="Which of the model's voices.")
@click.option("--transpose", type=float, metavar="SEMITONES", help="In place of automatic pitch matching.")
@click.option("--separate", is_flag=True, help="For a song: convert only its voice, and mix the band back in.")
@click.option("--format", metavar="NAME", help="Such as wav, flac, mp3, ogg, opus or m4a.  [default: each file's own]")
@click.option("--sample-rate", type=int, metavar="HZ", help="[default: each file's own]")
@shared.track
@shared.encoder
@shared.device
@shared.as_json
def convert(**options: Any) -> None:
    """Turn a recording, or a folder of them, into the trained voice.

    The model is a dataset, a model file (.pth, .pt or .safetensors) or a pack (.zip).
    """
    shared.call("convert", **options)


@click.command()
@shared.dataset
@click.option(
    "-o", "--output", metavar="FILE.zip", help="Its name is the voice's.  [default: in the dataset's exports]"
)
@_which_model
@click.option("--consent", metavar="TEXT", help="For the card: what the person has agreed to.")
@shared.encoder
@shared.device
@shared.as_json
def pack(**options: Any) -> None:
    """Write a zip to share or to load in a voice changer: the model, its index, a sample and a card."""
    shared.call("pack", **options)


@click.command()
@click.argument("trainer", type=click.Choice(trainers.INSTALLABLE))
@_yes
@click.option("--remove", is_flag=True, help="Delete it again. Your models stay.")
@shared.as_json
def install(**options: Any) -> None:
    """Install another trainer, with its own Python and pretrained weights."""
    shared.call("install", **options)


@click.command()
@click.argument("dataset")
@click.argument("dest")
@click.option(
    "--to",
    required=True,
    type=click.Choice([*trainers.PROGRAMS, *exports.FORMATS]),
)
@_preset
@shared.machine
@shared.device
@shared.jobs
@shared.voice
@_handing_over
@shared.as_json
def export(**options: Any) -> None:
    """Write a folder that another trainer or library can use as it is."""
    shared.call("export", **options)


@click.command()
@click.argument("folder", metavar="[DIR]", required=False)
@shared.device
@shared.encoder
@_limits
@shared.as_json
def demo(**options: Any) -> None:
    """Run the whole chain on a bundled synthetic recording."""
    shared.call("demo", **options)

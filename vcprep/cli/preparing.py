"""The commands that turn recordings into clips and features."""

from typing import Any

import click

from vcprep.cli import shared


@click.command("slice")
@click.argument("raw")
@click.argument("out")
@shared.slicing
@shared.device
@shared.as_json
def slice_(**options: Any) -> None:
    """Cut recordings into levelled clips.

    RAW is a folder of recordings, one recording, or a table of them. OUT is the dataset folder to make or update;
    it keeps its settings until you give others.
    """
    shared.call("slice", **options)


@click.command()
@shared.dataset
@click.option("--only", type=click.Choice(["pitch", "content"]), help="Just one of the two.")
@shared.pitch
@shared.encoder
@shared.precision
@shared.device
@shared.workers
@shared.as_json
def features(**options: Any) -> None:
    """Extract pitch and content features."""
    shared.call("features", **options)


@click.command()
@shared.dataset
@click.option(
    "--model",
    metavar="NAME",
    help="Whisper: tiny, base, small, turbo, a Hugging Face name or a folder.  [default: by the machine]",
)
@click.option("--language", metavar="CODE", help="Such as en, ja or zh.  [default: auto, from each speaker's speech]")
@shared.device
@shared.workers
@shared.as_json
def transcribe(**options: Any) -> None:
    """Give each clip its text. Your own text comes first."""
    shared.call("transcribe", **options)


@click.command()
@click.argument("raw")
@click.option("-o", "--output", metavar="FILE", help="A .csv, .tsv or .jsonl table.  [default: stats.csv]")
@shared.pitch
@shared.workers
@shared.as_json
def stats(**options: Any) -> None:
    """Measure a corpus that is already cut, copying no audio.

    Writes a table of duration, loudness, and pitch mean and spread for each file in RAW.
    """
    shared.call("stats", **options)

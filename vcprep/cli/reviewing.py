"""The commands that look at a machine or a dataset, and choose clips."""

from pathlib import Path
from typing import Any

import click

from vcprep.cli import shared

_selection = shared.together(
    click.argument("items", nargs=-1, metavar="[DATASET] [CLIP | SOURCE | LIST]..."),
    click.option("--flag", "flags", multiple=True, metavar="NAME", help="Every clip with this flag. May be repeated."),
    shared.as_json,
)


def _dataset_first(options: dict[str, Any]) -> dict[str, Any]:
    from vcprep.dataset.folder import is_dataset

    items = options["items"]
    return options | {"dataset": items[0], "items": items[1:]} if items and is_dataset(Path(items[0])) else options


@click.command()
@click.argument("folder", required=False)
@shared.machine
@click.option("--save-machine", metavar="FILE", help="Write this machine's record, to plan for it elsewhere.")
@shared.as_json
def doctor(**options: Any) -> None:
    """Say what is or will be slow, and how to fix it.

    FOLDER may be a vcprep dataset, or a so-vits-svc-fork, RVC or Applio project.
    """
    shared.call("doctor", **options)


@click.command()
@shared.dataset
@shared.workers
@shared.as_json
def report(**options: Any) -> None:
    """Flag doubtful clips, and write report.html."""
    shared.call("report", **options)


@click.command()
@_selection
@click.option("--missing", is_flag=True, help="Every clip whose file is gone or incomplete.")
def exclude(**options: Any) -> None:
    """Leave clips out of training and exports. Nothing is deleted."""
    shared.call("exclude", **_dataset_first(options))


@click.command()
@_selection
@click.option("--all", "everything", is_flag=True, help="Every excluded clip.")
def include(**options: Any) -> None:
    """Take excluded clips back."""
    shared.call("include", **_dataset_first(options))

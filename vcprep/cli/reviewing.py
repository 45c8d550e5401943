"""The commands that look at a machine or a dataset, and choose clips."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from vcprep.cli import shared

_selection = shared.together(
    click.argument("items", nargs=-1, metavar="[DATASET] [CLIP | SOURCE | LIST]..."),
    click.option("--flag", "flags", multiple=True, metavar="NAME", help="Every clip with this flag. May be repeated."),
    click.option("--from", "start", metavar="TIME", help="With one recording: only from this time, such as 1:02."),
    click.option("--to", "end", metavar="TIME", help="And up to this time. Clips are cut there."),
    shared.as_json,
)


def _dataset_first(options: dict[str, Any]) -> dict[str, Any]:
    from vcprep.dataset.folder import is_dataset

    items = options["items"]
    return options | {"dataset": items[0], "items": items[1:]} if items and is_dataset(Path(items[0])) else options


@click.command()
@click.argument("folder", required=False)
@click.option("--trainer-path", metavar="PATH", help="Another trainer's folder or program, to check its torch.")
@click.option("--trainer-python", metavar="PATH", help="Its Python, if that is not inside its folder.")
@click.option("--fix", is_flag=True, help="Repair torch and the project's config, after showing how and asking.")
@click.option("--yes", is_flag=True, help="With --fix: do not ask.")
@shared.machine
@click.option("--save-machine", metavar="FILE", help="Write this machine's record, to plan for it elsewhere.")
@shared.as_json
def doctor(**options: Any) -> None:
    """Say what is or will be slow, and how to fix it.

    FOLDER may be a vcprep dataset, or a so-vits-svc-fork, RVC or Applio project.
    """
    shared.call("doctor", **options, confirm=_confirm if shared.is_attended() else None)


def _confirm() -> bool:
    return click.confirm("Go ahead?", err=True)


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
    """Leave clips, or whole recordings, out of training and exports. Nothing is deleted."""
    shared.call("exclude", **_dataset_first(options))


@click.command()
@_selection
@click.option("--all", "everything", is_flag=True, help="Every excluded clip.")
def include(**options: Any) -> None:
    """Take excluded clips back, or accept doubtful text."""
    shared.call("include", **_dataset_first(options))


@click.command()
@click.argument("dataset")
@click.argument("clip")
@click.option("--start", metavar="TIME", help="Trim off what is before this.")
@click.option("--end", metavar="TIME", help="Trim off what is after this.")
@click.option("--cut", nargs=2, metavar="FROM TO", help="Cut this stretch out, which leaves two clips.")
@click.option("--split", metavar="TIME", help="Make two clips of it here.")
@click.option("--join", is_flag=True, help="Make one clip of it and the next.")
@shared.as_json
def mend(**options: Any) -> None:
    """Trim, cut, split or join a clip.

    Times are seconds from the clip's own beginning.
    """
    shared.call("mend", **options)


@click.command()
@click.argument("items", nargs=-1, metavar="[DATASET] [CLIP | SOURCE | LIST]...")
@shared.as_json
def undo(**options: Any) -> None:
    """Undo the latest exclude, include or mend, or the latest about these clips."""
    shared.call("undo", **_dataset_first(options))


@click.command()
@click.argument("dataset")
@click.argument("clip")
@click.argument("text", required=False)
@click.option("--undo", is_flag=True, help="Take the clip's correction back.")
@shared.as_json
def correct(**options: Any) -> None:
    """Say what one clip's words are. For many, edit transcripts.csv."""
    shared.call("correct", **options)


@click.command()
@shared.dataset
@shared.as_json
def status(**options: Any) -> None:
    """Say what is done, what is next, and what takes the disk."""
    shared.call("status", **options)


@click.command()
@shared.dataset
@click.option("--dry-run", is_flag=True, help="Show what would be freed.")
@shared.as_json
def tidy(**options: Any) -> None:
    """Free what can be made again. Clips, checkpoints and models stay."""
    shared.call("tidy", **options)


@click.command()
@click.argument("folder", required=False)
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="A free one is used if it is taken.  [default: 7965]"
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def ui(**options: Any) -> None:
    """Do the whole job in a browser.

    FOLDER is a dataset to open, or where to keep projects. The first line printed is the address.
    """
    shared.call("ui", as_json=False, **options, on_address=partial(print, flush=True))

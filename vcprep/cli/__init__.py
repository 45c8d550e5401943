"""The command line: arguments in, text out. Each command calls the public function of the same name."""

import gc
import io
import os
import sys
from typing import NoReturn

import click

from vcprep.cli import preparing, reviewing, training
from vcprep.errors import UnexpectedError, UsageError, VcprepError
from vcprep.version import __version__


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrder, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="vcprep")
def cli() -> None:
    """From a folder of raw recordings to a voice-conversion training run that fits this machine.

    To begin:  vcprep ui, in a browser; or vcprep run RAW OUT
    """


for _command in (
    *(
        reviewing.ui,
        training.run,
        preparing.slice_,
        preparing.features,
        training.tune,
        training.train,
        training.compare,
        training.convert,
        training.pack,
        training.install,
    ),
    *(training.export, reviewing.doctor, reviewing.report),
    *(reviewing.exclude, reviewing.include, reviewing.mend, reviewing.undo),
    *(preparing.transcribe, reviewing.correct, reviewing.status, reviewing.tidy, preparing.stats, training.demo),
):
    cli.add_command(_command)


def _fail(message: str, status: int = 1) -> NoReturn:
    from vcprep.cli.terminal import say

    say(message)
    sys.exit(status)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # redirected on Windows, they would use a code page
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's idle threads would spin on the workers' cores
    gc.set_threshold(50_000)  # at the usual 700, collecting would slow every import, and every reading of records
    try:
        cli.main(prog_name="vcprep", standalone_mode=False, windows_expand_args=False)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        _fail("Stopped. Finished work is kept: run the same command again to go on.", 130)
    except UnexpectedError as error:
        raise error.__cause__ or error from None
    except VcprepError as error:
        _fail(f"Error: {error}", 2 if isinstance(error, UsageError) else 1)
    except (OSError, ImportError) as error:  # in loading the function, or in printing its result
        from vcprep.runtime.failures import as_vcprep_error

        _fail(f"Error: {as_vcprep_error(error)}")
    finally:
        gc.freeze()  # or exiting would first search all of it for garbage

"""Open the page without putting its token on a command line, where every user of the machine could read it.

The browser is given a file that only this user can read, and that leads on to the address.
"""

import html
import os
import shutil
import subprocess
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from vcprep.runtime import temporary

_PAGE = """<!doctype html>
<meta charset="utf-8">
<meta http-equiv="refresh" content="0; url={address}">
<title>vcprep</title>
<a href="{address}">Open vcprep</a>
"""


@contextmanager
def opening(address: str) -> Iterator[None]:
    """Open the browser on a file that leads to `address`, and delete the file afterwards."""
    # A browser that is a snap, as Ubuntu's are, can read neither /tmp nor a hidden folder.
    at_home = sys.platform == "linux" and os.access(Path.home(), os.W_OK)
    with temporary.scratch_folder(Path.home() if at_home else None) as folder:
        (path := folder / "vcprep.html").touch(0o600)
        path.write_text(_PAGE.format(address=html.escape(address)), "utf-8")
        threading.Thread(target=_show, args=[path], daemon=True).start()
        yield


def _show(path: Path) -> None:
    if "WSL_DISTRO_NAME" in os.environ and shutil.which("explorer.exe"):  # the browser is Windows', with other paths
        with suppress(OSError, subprocess.CalledProcessError):
            subprocess.run(["explorer.exe", subprocess.check_output(["wslpath", "-w", path]).rstrip(b"\n")])
    else:
        webbrowser.open(path.as_uri())

"""How the browser is given the page's address. A script that notes its arguments stands in for the launcher."""

import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import psutil
import pytest
from serving import Server, wait_for
from signals import VCPREP

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="the stand-ins are for Linux")


@contextmanager
def started(tmp_path, **variables):
    """Gives the server, and what the launcher was given."""
    (home := tmp_path / "my home #1").mkdir()
    (programs := tmp_path / "bin").mkdir()
    note = f'printf "%s\\n" "$*" > {tmp_path}/given'
    for name, line in {"browser": note, "explorer.exe": note, "wslpath": 'printf "%s\\n" "W:$2"'}.items():
        (programs / name).write_text(f"#!/bin/sh\n{line}\n", "utf-8")
        (programs / name).chmod(0o755)
    environment = {name: value for name, value in os.environ.items() if name != "WSL_DISTRO_NAME"} | variables
    environment |= {"HOME": str(home), "BROWSER": "browser", "PATH": f"{programs}:{os.environ['PATH']}"}
    command = [*VCPREP, "ui", tmp_path / "projects", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8", env=environment) as process:
        try:
            given = tmp_path / "given"
            yield Server(process), wait_for(lambda: given.exists() and given.read_text("utf-8").strip())
        finally:
            process.terminate()


def command_lines():
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            yield " ".join(process.cmdline())


def test_chromium_gets_to_the_page_with_the_token_on_no_command_line(tab, tmp_path):
    with started(tmp_path) as (server, given):
        path, home = Path(url2pathname(urlsplit(given).path)), tmp_path / "my home #1"
        assert server.token not in given and given.startswith("file:")
        assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
        assert not any(part.startswith(".") for part in path.relative_to(home).parts)  # or a snap could not read it
        assert server.request("GET", "/", token="")[0] == 403 and path.exists()
        tab.goto(given, wait_until="commit")
        tab.wait_for_selector("text=Choose a folder")
        assert tab.url.startswith(server.address) and not path.parent.exists()
        assert not any(server.token in line for line in command_lines())
        tab.reload()
        tab.wait_for_selector("text=Choose a folder")


def test_under_wsl_windows_is_given_its_own_path_to_the_file(tmp_path):
    with started(tmp_path, WSL_DISTRO_NAME="Ubuntu") as (server, given):
        assert given.startswith("W:") and server.address in Path(given[2:]).read_text("utf-8")

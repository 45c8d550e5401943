"""`ui`: listen on loopback, and open the browser."""

import os
import secrets
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import uvicorn

from vcprep.errors import UsageError
from vcprep.pipeline import StrPath
from vcprep.runtime.context import Context
from vcprep.runtime.events import Listener
from vcprep.web.browser import opening
from vcprep.web.guard import Guard
from vcprep.web.jobs import Jobs
from vcprep.web.projects import Projects
from vcprep.web.routes import application

USUAL_PORT = 7965


def ui(
    folder: StrPath | None = None,
    *,
    port: int = USUAL_PORT,
    no_browser: bool = False,
    on_address: Callable[[str], object] | None = None,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> None:
    """Serve the page until Ctrl-C or `cancel`. `folder` is where projects are kept, or one dataset.

    `on_address` is given the address to open, whose token is new at every start.
    """
    context = Context(on_event=on_event or Context().on_event, cancel=cancel or threading.Event())
    context.check()
    if not 0 <= port < 2**16:
        raise UsageError(f"--port must be from 0 to 65535, not {port}.")
    projects, jobs, token = Projects(Path(folder) if folder else None), Jobs(), secrets.token_urlsafe(24)
    until_opened = ExitStack()
    config = uvicorn.Config(
        Guard(application(projects, jobs), token, on_admitted=until_opened.close),
        log_config=None,
        access_log=False,  # it would hold the token
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)

    def end_when_set(event: threading.Event) -> None:
        server.should_exit = event.wait()

    if cancel:
        threading.Thread(target=end_when_set, args=[cancel], daemon=True).start()
    with _listen(port) as listener, until_opened:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}"
        (on_address or context.say)(address)
        context.say(f"Projects are kept in {projects.home}. Leave this window open; Ctrl-C ends vcprep.")
        if not no_browser:
            context.say("If the page does not open, copy that address into a browser.")
            with suppress(OSError):
                until_opened.enter_context(opening(address))
        try:
            server.run([listener])
        finally:
            jobs.close()
    context.check()


def _listen(port: int) -> socket.socket:
    listener = socket.socket()
    # Windows would let another program take the port over; elsewhere, a restart could not have it for a minute.
    listener.setsockopt(
        socket.SOL_SOCKET, getattr(socket, "SO_EXCLUSIVEADDRUSE" if os.name == "nt" else "SO_REUSEADDR"), 1
    )
    try:
        listener.bind(("127.0.0.1", port))
    except OSError:
        listener.bind(("127.0.0.1", 0))
    listener.listen()
    return listener

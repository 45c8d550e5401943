"""What every request must pass. The token is never put in a cookie, which all of localhost's ports would be sent."""

import re
import secrets
from collections.abc import Callable

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::\d{1,5})?")  # any port: a tunnel's may differ
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; media-src 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str, on_admitted: Callable[[], object]) -> None:
        self._app, self._token, self._on_admitted = app, token.encode(), on_admitted

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        if not (refusal := self._refusal(HTTPConnection(scope))):
            self._on_admitted()
        await (PlainTextResponse(refusal, 403) if refusal else self._app)(scope, receive, with_headers)

    def _refusal(self, request: HTTPConnection) -> str | None:
        if not _LOOPBACK.fullmatch(host := request.headers.get("host", "")):
            return "vcprep answers only at 127.0.0.1 or localhost. From another machine, use an SSH tunnel."
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return "vcprep answers only its own page."
        if not secrets.compare_digest(request.query_params.get("token", "").encode(), self._token):
            return "This address is incomplete, or from an earlier start. Open the one that `vcprep ui` printed."
        return None

"""The page, as one document: it needs no build step, and asks for nothing but the project's own data."""

import base64
import hashlib
from functools import cache
from importlib import resources

from starlette.responses import HTMLResponse

from vcprep.stages.report.parts import shared_script, shared_style

_SCRIPTS = ("api", "widgets", "home", "overview", "voice", "review", "train", "use", "main")


def _read(name: str) -> str:
    return (resources.files("vcprep.web") / "static" / name).read_text("utf-8")


@cache
def _document() -> tuple[str, str]:
    """The page, and a policy under which no other script can run in it."""
    script, style = (
        shared_script() + "".join(_read(f"{name}.js") for name in _SCRIPTS),
        shared_style() + _read("page.css"),
    )
    script_hash, style_hash = (base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in (script, style))
    policy = (
        f"default-src 'none'; script-src 'sha256-{script_hash}'; style-src 'sha256-{style_hash}'; connect-src 'self'; "
        "img-src 'self' data:; media-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
    )
    return _read("page.html").replace("/* style */", style).replace("/* script */", script), policy


def page() -> HTMLResponse:
    document, policy = _document()
    return HTMLResponse(document, headers={"Content-Security-Policy": policy})

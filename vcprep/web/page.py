"""The page, as one document: it needs no build step, and asks for nothing but the project's own data."""

import secrets
from importlib import resources
from pathlib import Path

from starlette.responses import HTMLResponse

from vcprep.stages.report.parts import TEMPLATES, module_tags, template

_STATIC = resources.files("vcprep.web") / "static"


def _response(document: str, nonce: str) -> HTMLResponse:
    """Send a document under a policy that lets no script run in it but those with this nonce."""
    policy = (
        f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; "
        "img-src 'self' data:; media-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
    )
    return HTMLResponse(document, headers={"Content-Security-Policy": policy})


def page() -> HTMLResponse:
    nonce = secrets.token_urlsafe()
    html, style = ((_STATIC / name).read_text("utf-8") for name in ("page.html", "page.css"))
    scripts = module_tags("main.js", TEMPLATES, _STATIC, nonce=nonce)
    return _response(html.format(nonce=nonce, style=template("shared.css") + style, scripts=scripts), nonce)


def report(root: Path) -> HTMLResponse:
    """Return a project's report as it is now. The stored report.html is never sent: it may be a stranger's."""
    from vcprep.pipeline.viewing import report_page

    nonce = secrets.token_urlsafe()
    return _response(report_page(root, nonce), nonce)

"""The page, as one document: it needs no build step, and asks for nothing but the project's own data."""

import secrets
from importlib import resources

from starlette.responses import HTMLResponse

from vcprep.stages.report.parts import TEMPLATES, module_tags, template

_STATIC = resources.files("vcprep.web") / "static"


def page() -> HTMLResponse:
    """Return the page, under a policy that lets no other script run in it."""
    nonce = secrets.token_urlsafe()
    html, style = ((_STATIC / name).read_text("utf-8") for name in ("page.html", "page.css"))
    scripts = module_tags("main.js", TEMPLATES, _STATIC, nonce=nonce)
    policy = (
        f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; "
        "img-src 'self' data:; media-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
    )
    document = html.format(nonce=nonce, style=template("shared.css") + style, scripts=scripts)
    return HTMLResponse(document, headers={"Content-Security-Policy": policy})

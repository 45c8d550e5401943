"""The style and scripts that report.html shares with the page of `vcprep ui`."""

import json
from importlib import resources
from importlib.resources.abc import Traversable
from urllib.parse import quote

TEMPLATES = resources.files("vcprep.stages.report") / "template"


def template(name: str) -> str:
    return (TEMPLATES / name).read_text("utf-8")


def module_tags(entry: str, *folders: Traversable, nonce: str = "") -> str:
    """HTML that runs one of these folders' ES modules.

    They are all in its import map, because a browser loads no module from a file, and sends no token with one.
    """
    sources = {path.name: path for folder in folders for path in folder.iterdir() if path.name.endswith(".js")}
    imports = {
        name: "data:text/javascript;charset=utf-8," + quote(f"{path.read_text('utf-8')}//# sourceURL={name}")
        for name, path in sorted(sources.items())
    }
    return (
        f'<script type="importmap" nonce="{nonce}">{json.dumps({"imports": imports})}</script>\n'
        f'<script type="module" nonce="{nonce}">import "{entry}";</script>'
    )

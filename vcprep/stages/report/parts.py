"""The style and scripts that report.html shares with the page of `vcprep ui`."""

from importlib import resources


def template(name: str) -> str:
    return (resources.files("vcprep.stages.report") / "template" / name).read_text("utf-8")


def shared_style() -> str:
    return template("shared.css")


def shared_script() -> str:
    return "".join(template(f"{name}.js") for name in ("dom", "player", "clips", "charts"))

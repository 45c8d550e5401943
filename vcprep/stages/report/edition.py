"""Tell an open report.html that it is out of date. Opened as a file, it can load scripts, but no data."""

import json

from vcprep.dataset.folder import Dataset
from vcprep.runtime import files


def note_edition(dataset: Dataset, edition: str | None) -> None:
    """Record the page's current edition, or None if the clips have changed since it was written."""
    if (dataset.root / "report.html").exists():
        files.write_text(dataset.root / "records" / "edition.js", f"latestEdition({json.dumps(edition)});\n")

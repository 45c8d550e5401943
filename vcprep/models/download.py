"""Fetch files from the Hugging Face hub into its cache, with progress as events."""

import io
from pathlib import Path
from typing import Any

from vcprep.runtime.context import Context


def download(context: Context, name: str, patterns: list[str], repo_type: str = "model") -> Path:
    """Returns the folder that holds them."""
    from huggingface_hub import snapshot_download
    from tqdm import tqdm

    class Relay(tqdm):
        """The hub tells its progress only to a bar. This one draws nothing."""

        def __init__(self, *arguments: Any, name: str = "", **options: Any) -> None:
            super().__init__(*arguments, **options | {"file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            if self.unit == "B" and self.total and self.n > meter.done:
                meter.total = self.total
                meter.advance(self.n - meter.done)
            context.check()

    with context.progress("Downloading", 1) as meter:
        return Path(snapshot_download(name, repo_type=repo_type, allow_patterns=patterns, tqdm_class=Relay))

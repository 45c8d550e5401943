"""Infrastructure for every call: events, cancelling, workers, files, the machine and its device."""

import os

StrPath = str | os.PathLike[str]

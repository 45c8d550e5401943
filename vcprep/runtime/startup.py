"""Start a process of vcprep's own quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading_modules() -> Iterator[None]:
    """Pause the garbage collector during imports, then exempt their objects, which last until exit anyway."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()

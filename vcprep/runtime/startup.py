"""Start a process of vcprep's own quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading_modules() -> Iterator[None]:
    """What imports make lasts to the end, so the collector need never look at it: not now, and not at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()

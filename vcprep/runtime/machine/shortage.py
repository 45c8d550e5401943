"""Know an error for want of memory, in all the ways that torch, its backends and the systems put it."""

import re

_WORDS = re.compile(
    r"out of memory|OutOfMemory|MemoryError|can't allocate memory|not enough memory|ALLOC_FAILED"
    r"|Invalid buffer size"  # MPS
    r"|(WinError|error code:?) <?1455",  # Windows' paging file is full; the words after the number are translated
    re.IGNORECASE,
)


def is_out_of_memory(trouble: BaseException | str) -> bool:
    """`trouble` is an exception, or a line that another program printed."""
    return bool(_WORDS.search(trouble if isinstance(trouble, str) else f"{type(trouble).__name__}: {trouble}"))

"""Recognise out-of-memory errors, in all the wordings of torch, its backends and the systems."""

import re

_MESSAGES = re.compile(
    r"out of memory|OutOfMemory|MemoryError|can't allocate memory|not enough memory|ALLOC_FAILED"
    r"|Invalid buffer size"  # MPS
    r"|(WinError|error code:?) <?1455",  # Windows' paging file is full; the words after the number are translated
    re.IGNORECASE,
)


def is_out_of_memory(error: BaseException | str) -> bool:
    """Return whether an exception, or a line that another program printed, means that memory ran out."""
    return bool(_MESSAGES.search(error if isinstance(error, str) else f"{type(error).__name__}: {error}"))

"""Turn any failure into a `VcprepError`, with the remedy where one is known."""

from vcprep.errors import UnexpectedError, VcprepError
from vcprep.runtime.files import DISK_FULL
from vcprep.runtime.machine.shortage import is_out_of_memory


def as_vcprep_error(error: Exception) -> VcprepError:
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return VcprepError("The disk is full. Finished work is kept: free some space, then run the same command again.")
    if is_out_of_memory(error):
        return VcprepError(
            "Memory ran out. Finished work is kept: close other programs, then run the same command again."
        )
    if isinstance(error, OSError):
        return VcprepError(
            f"{error}. Check that the place exists, may be written to, and is not open in another program."
        )
    if isinstance(error, ImportError):
        return VcprepError(
            f"A library cannot be loaded ({error}). `vcprep doctor` checks torch; else install vcprep again."
        )
    return UnexpectedError(f"{type(error).__name__}: {error}")

"""Failures that a user can act on. The command line prints them without a traceback."""


class VcprepError(Exception):
    """The work could not be done. The message names the cause and the remedy."""


class UsageError(VcprepError):
    """An option has a value that cannot work."""


class UnusableAudioError(VcprepError):
    """One file cannot be decoded. It is reported, and the other files go on."""


class DamagedFileError(VcprepError):
    """A file that was believed to be sound is not. The next command checks them all again."""


class ModelError(VcprepError):
    """A pretrained model is missing or unfit, which is no fault of the recording at hand."""


class Cancelled(VcprepError):
    """The call's `cancel` event was set. Finished work is kept."""


class UnexpectedError(VcprepError):
    """A fault in vcprep or in a library, with no remedy known. The command line prints its traceback."""

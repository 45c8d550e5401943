"""What every public function has in common: it prints unless it is given a listener, and fails with a `VcprepError`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from vcprep.errors import DamagedFileError, VcprepError


def public(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if "on_event" in (function.__kwdefaults__ or ()) and options.get("on_event") is None:
            from vcprep.cli.terminal import Terminal

            options["on_event"] = Terminal()
        try:
            return function(*arguments, **options)
        except DamagedFileError:
            from vcprep.runtime.cache import forget_checks

            forget_checks()
            raise
        except VcprepError:
            raise
        except Exception as error:
            from vcprep.runtime.failures import as_vcprep_error

            raise as_vcprep_error(error) from error

    call.__module__ = "vcprep"  # where pickle looks for it
    return call

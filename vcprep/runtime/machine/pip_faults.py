"""Why pip failed, read from what it printed. The installer uses it: standard library only."""

import platform
import re
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path

from vcprep.runtime.machine.support import GET_PYTHON


@dataclass(frozen=True)
class Cause:
    name: str
    signs: str  # a regular expression. Windows translates its messages, so its errors are known by their numbers.
    advice: str
    elsewhere_may_work: bool = False  # whether another index is worth trying


# The first that matches counts. pip ends most network faults with "No matching distribution", so that comes late.
_CAUSES = (
    Cause(
        "disk-full",
        r"\[Errno (28|122)\]|\[WinError (39|112)\]|Disk quota exceeded",
        "The disk is full. Free some space on the one that holds {environment}, and on the one that holds {temporary}, "
        "where pip keeps its downloads (the variable TMPDIR moves them). torch for a GPU takes several GB on each.",
    ),
    Cause(
        "path-too-long",
        r"\[WinError 206\]|File name too long|Long Path support",
        "A path inside {environment} is too long for the system. "
        "Move the vcprep folder to a short path such as C:\\vcprep, or give --venv a short one.",
    ),
    Cause(
        "file-in-use",
        r"\[WinError (32|33|225|1224)\]",
        "Another program is holding a file. Close every vcprep and Python window. "
        "If none is open, it is a virus scanner or OneDrive: pause it.",
    ),
    Cause(
        "proxy",
        r"ProxyError|(?i:connect to proxy)|Tunnel connection failed|Proxy Authentication|SOCKS support",
        "The proxy does not answer, or refuses the download. Correct it in the system's proxy settings or the "
        "variable HTTPS_PROXY, or turn off the VPN that set it.",
        elsewhere_may_work=True,
    ),
    Cause(
        "no-ssl",
        r"ssl module in Python is not available|SSL module is not available",
        f"This Python has no ssl module, so it cannot download. Install {GET_PYTHON}.",
    ),
    Cause(
        "tls",
        r"SSLError|SSLCertVerificationError|CERTIFICATE_VERIFY_FAILED|\[SSL: ",
        "The secure (TLS) connection could not be made or trusted. Check the computer's date. If a company network or "
        "a virus scanner inspects downloads, use another network, or name its certificate in the variable PIP_CERT.",
        elsewhere_may_work=True,
    ),
    Cause(
        "firewall",
        r"\[WinError 10013\]",
        "A firewall keeps Python off the network. Allow python.exe in it.",
    ),
    Cause(
        "no-permission",
        r"\[Errno (1|13|30)\]|\[WinError (5|19)\]",
        "A file may not be written. Close every vcprep and Python window, since a file in use cannot be replaced. "
        "If none is open, move the vcprep folder to a place of your own, or give one to --venv.",
    ),
    Cause(
        "no-memory",
        r"MemoryError|\[WinError 1455\]",
        "The computer ran out of memory. Close other programs.",
    ),
    Cause(
        "damaged-download",
        r"DO NOT MATCH THE HASHES|Wheel .* is invalid|BadZipFile",
        "A download arrived damaged. If it happens again, set the variable PIP_NO_CACHE_DIR to 1, "
        "so that the damaged copy is not used.",
    ),
    Cause(
        "no-network",
        r"NewConnectionError|NameResolutionError|ConnectTimeout|Failed to establish a new connection",
        "{server} cannot be reached: this computer is offline, or its network blocks that address. "
        "Connect it, or use another network.",
        elsewhere_may_work=True,
    ),
    Cause(
        "broken-download",
        r"ReadTimeout|Read timed out|IncompleteRead|incomplete-download|ConnectionResetError|ProtocolError",
        "The connection broke off in the middle of a download. A cable is steadier than Wi-Fi.",
        elsewhere_may_work=True,
    ),
    Cause(
        "server-refused",
        r"HTTP error \d+|\d+ (Client|Server) Error|too many \d+ error responses",
        "The download server answered with an error. Wait a while, or use another network.",
        elsewhere_may_work=True,
    ),
    Cause(
        "conflict",
        r"ResolutionImpossible",
        "The versions that are asked for rule each other out; pip lists them above. "
        "If it mentions a constraint, take that out of pip's settings.",
    ),
    Cause(
        "no-wheel",
        r"No matching distribution found|Failed (building|to build) (installable )?wheel",
        "The index offers no wheel of {package} for Python {python} on {platform}. "
        "Try another version of Python or, if it is torch, another --build.",
        elsewhere_may_work=True,
    ),
)
_UNKNOWN = Cause("unknown", "", "The cause is not one that the installer knows. The last message was: {last_line}")


def cause_of(errors: str) -> Cause:
    return next((cause for cause in _CAUSES if re.search(cause.signs, errors)), _UNKNOWN)


def explain(errors: str, environment: Path, server: str = "The download server") -> str:
    package = re.search(r"(?:No matching distribution found|Failed building wheel) for (\S+)", errors)
    return cause_of(errors).advice.format(
        environment=environment,
        temporary=tempfile.gettempdir(),
        server=server,
        package=package[1] if package else "a package",
        python=platform.python_version(),
        platform=sysconfig.get_platform(),
        last_line=errors.strip().rpartition("\n")[2] or "none",
    )

"""Run a program in a network namespace that has no route out, and count what it tries to send.

The counts are the kernel's, so they take in native code and every child process.
"""

import json
import os
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path

_UNSHARE = ["unshare", "--map-root-user", "--net"]
_COUNTERS = ("IpOutNoRoutes", "Ip6OutNoRoutes", "TcpActiveOpens", "UdpOutDatagrams", "Udp6OutDatagrams")
_SET_FLAGS, _UP = 0x8914, 0x1


def run_isolated(code, home, **variables):
    """Runs Python code as a user would: none of the tests' variables, nor a CI's, which quieten onnxruntime too.

    Returns the counters that are not zero.
    """
    import pytest

    if not shutil.which("unshare") or subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
        pytest.skip("needs Linux's network namespaces")
    home.mkdir(exist_ok=True)
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    command = [*_UNSHARE, sys.executable, __file__, sys.executable, "-c", code]
    environment |= {"HOME": str(home), **variables}
    done = subprocess.run(command, cwd=home, env=environment, capture_output=True, encoding="utf-8", timeout=600)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _counts():
    rows = [line.split() for line in Path("/proc/net/snmp").read_text("ascii").splitlines()]
    found = {
        names[0].rstrip(":") + name: value
        for names, values in zip(rows[::2], rows[1::2], strict=True)
        for name, value in zip(names, values, strict=True)
    }
    if (sixth := Path("/proc/net/snmp6")).exists():
        found |= dict(line.split() for line in sixth.read_text("ascii").splitlines())
    return {name: int(found[name]) for name in _COUNTERS if int(found.get(name, 0))}


if __name__ == "__main__":
    import fcntl

    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
    print(json.dumps(_counts()))

"""The installer: what it refuses beforehand, what it repairs, and the cause that it gives for a failure."""

import importlib.util
import os
import shutil
import socket
import socketserver
import subprocess
import sys
import threading
import zipfile
from pathlib import Path, PureWindowsPath

import pytest
from machines import card

from vcprep.runtime.machine import drivers, support
from vcprep.runtime.machine.pip_faults import cause_of, explain
from vcprep.runtime.machine.support import Host, excess_characters, obstacle

ROOT = Path(__file__).resolve().parents[2]
_spec = importlib.util.spec_from_file_location("install", ROOT / "install.py")
install = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(install)

# The deepest folder in torch 2.13.0's wheel for Windows, as the cu130 build names it.
DEEPEST = (
    r"torch-2.13.0+cu130.dist-info\licenses\third_party\kineto\libkineto\third_party\dynolog\third_party"
    r"\prometheus-cpp\3rdparty\googletest\googlemock\scripts\generator"
)


@pytest.fixture(autouse=True)
def wheels(tmp_path, monkeypatch):
    """pip sees this folder, and neither the network nor the machine's own settings."""
    for name in [name for name in os.environ if name.upper().startswith("PIP_") or name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)
    (folder := tmp_path / "wheels").mkdir()
    for name, value in {"CONFIG_FILE": os.devnull, "NO_INDEX": "1", "FIND_LINKS": folder.as_uri()}.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    return folder


def add_wheel(folder, name, version, tag="py3-none-any"):
    with zipfile.ZipFile(folder / f"{name}-{version}-{tag}.whl", "w") as wheel:
        info = f"{name}-{version}.dist-info"
        wheel.writestr(f"{name}/__init__.py", f"__version__ = {version!r}")
        wheel.writestr(f"{name}/_internal.py", "")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
        wheel.writestr(f"{info}/RECORD", "")


def version_in(environment, package):
    return install.answer(environment, f"import {package}; print({package}.__version__)")


@pytest.mark.parametrize(
    ("host", "said"),
    [
        (Host("macos", "x86_64", "14.6"), "not made for Intel Macs"),
        (Host("macos", "x86_64", "15.1", under_rosetta=True), "arch -arm64"),
        (Host("macos", "arm64", "13.7.1"), "needs macOS 14 or later, and this is 13.7.1"),
        (Host("windows", "AMD64", bits=32), "64-bit Python"),
        (Host("linux", "x86_64", "2.17"), "needs glibc 2.28 or later, and this Linux has 2.17"),
    ],
)
def test_a_computer_without_a_wheel_is_told_why(host, said, monkeypatch):
    monkeypatch.setattr(support, "this_host", lambda: host)
    with pytest.raises(SystemExit, match=said):
        install.check_python()


def test_supported_computers_pass():
    hosts = [Host("macos", "arm64", version) for version in ("14.0", "26.1")]
    hosts += [Host("linux", "x86_64", "2.28"), Host("linux", "aarch64", "2.41"), Host("windows", "AMD64")]
    assert [obstacle(host) for host in [*hosts, support.this_host()]] == [None] * 6


@pytest.mark.parametrize(("minor", "taken"), [(10, False), (11, True), (14, True), (15, False)])
def test_which_pythons_are_taken(minor, taken):
    code = (
        f"import install, sys, vcprep.runtime.machine.support; sys.version_info = (3, {minor}); install.check_python()"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode == 0, "needs Python 3.11 to 3.14" in done.stderr) == (taken, not taken)


def test_the_python_that_is_advised_is_one_that_is_taken(monkeypatch):
    newest = "Python {}.{} from".format(*install.NEWEST_PYTHON)
    monkeypatch.setattr(shutil, "which", lambda name: None)
    for advice in (install.other_python(), support.GET_PYTHON, (ROOT / "install.bat").read_text("utf-8")):
        assert newest in advice
    monkeypatch.setattr(shutil, "which", lambda name: name in ("python3.15", "python3.12", "python3.11"))
    assert install.other_python().endswith("run python3.12 install.py")


@pytest.mark.parametrize("length", [40, 66, 67, 90])
def test_the_path_limit_is_that_of_torchs_deepest_folder(length):
    environment = PureWindowsPath("C:\\" + "я" * (length - 3))
    too_many = len(str(environment / "Lib/site-packages" / DEEPEST)) - 247
    assert excess_characters(environment, "cu130") == max(0, too_many) == max(0, length - 66)


def test_a_deep_folder_gets_its_environment_in_the_home_folder(monkeypatch, capsys):
    deep, home = Path("/" + "downloads/" * 7).resolve(), Path("/home/ann").resolve()
    monkeypatch.setattr(install, "HERE", deep)
    monkeypatch.setattr(Path, "home", lambda: home)
    monkeypatch.setattr(support, "long_paths_allowed", lambda: True)
    assert install.choose_place(None, "cu130") == deep / ".venv"
    monkeypatch.setattr(support, "long_paths_allowed", lambda: False)
    assert install.choose_place(None, "cu130") == home / "vcprep-env"
    assert "WinError 206" in capsys.readouterr().out
    with pytest.raises(SystemExit, match=r"too long for Windows.*--venv C:"):
        install.install(deep / "asked for", "cu130", dev=False)


@pytest.mark.parametrize(("driver", "warned"), [("576.02", True), ("580.88", False)])
def test_a_driver_that_is_too_old_is_named(driver, warned, monkeypatch):
    monkeypatch.setattr(drivers, "operating_system", lambda: "windows")
    monkeypatch.setattr(drivers, "find_gpus", lambda: [card("GeForce RTX 5070", "12.0", driver=driver)])
    build, _, warning = install.choose_build()
    assert (build, bool(warning), "it is 576.02, and torch needs 580" in warning) == ("cu130", warned, warned)


@pytest.fixture
def without_ensurepip(monkeypatch):
    real = install.answer
    monkeypatch.setattr(install, "answer", lambda place, code: "" if "ensurepip" in code else real(place, code))


def test_without_ensurepip_the_systems_pip_finishes_a_half_made_environment(tmp_path, wheels, without_ensurepip):
    (environment := tmp_path / "my env я").mkdir()
    (environment / "pyvenv.cfg").touch()
    add_wheel(wheels, "pip", "99.0")
    install.make_environment(environment)
    install.provide_pip(environment)
    assert version_in(environment, "pip") == "99.0"


def test_without_any_pip_the_package_to_install_is_named(tmp_path, monkeypatch, without_ensurepip):
    monkeypatch.setattr(install, "system_pip_reaches_environments", lambda: False)
    install.make_environment(tmp_path / "env")
    with pytest.raises(SystemExit, match=f"apt install python3.{sys.version_info.minor}-venv"):
        install.provide_pip(tmp_path / "env")


@pytest.mark.parametrize(("version", "asked"), [("23.0.1", [("pip>=24",)]), ("24.0", [])])
def test_only_an_old_pip_is_updated(tmp_path, wheels, monkeypatch, version, asked):
    install.make_environment(environment := tmp_path / "env")
    add_wheel(wheels, "pip", version)
    shutil.unpack_archive(next(wheels.iterdir()), next(environment.glob("**/site-packages")), "zip")
    calls = []
    monkeypatch.setattr(install, "pip", lambda place, *arguments, quiet: calls.append(arguments))
    install.provide_pip(environment)
    assert calls == asked


def test_an_environment_whose_python_is_gone_is_moved_aside_and_a_sound_one_is_kept(tmp_path):
    python = install.program(environment := tmp_path / "env", "python")
    python.parent.mkdir(parents=True)
    for path in (python, environment / "pyvenv.cfg", environment / "mine.txt"):
        path.touch()
    for _ in range(2):
        install.make_environment(environment)
    assert install.answer(environment, "print(6 * 7)") == "42"
    assert [path.parent.name for path in tmp_path.glob("env*/mine.txt")] == ["env-old-1"]
    assert not (tmp_path / "env-old-2").exists()


@pytest.fixture
def environment(tmp_path):
    """An empty one that borrows this Python's pip, which is quicker than getting its own."""
    install.make_environment(place := tmp_path / "env")
    pip = Path(importlib.util.find_spec("pip").origin).parent
    shutil.copytree(pip, next(place.glob("**/site-packages")) / "pip")
    return place


def test_only_the_cpu_build_falls_back_on_pypis(environment, wheels):
    add_wheel(wheels, "torch", "2.13.0")
    add_wheel(wheels, "torch", "2.13.0+cu130", "cp27-cp27m-win32")
    with pytest.raises(SystemExit, match=r"no wheel of torch==2.13.0\+cu130 for Python 3"):
        install.install_torch(environment, "cu130")
    install.install_torch(environment, "cpu")
    assert version_in(environment, "torch") == "2.13.0"


def test_a_full_disk_starts_no_larger_download(tmp_path, monkeypatch):
    def full(environment, wanted, *index, quiet=False):
        assert wanted.endswith("+cpu")
        raise install.PipError("OSError: [Errno 28] No space left on device")

    monkeypatch.setattr(install, "pip", full)
    with pytest.raises(SystemExit, match="The disk is full"):
        install.install_torch(tmp_path, "cpu")


class _Refuses(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.recv(2**16)
        self.request.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")


@pytest.mark.parametrize("cause", ["no-network", "tls", "proxy"])
def test_the_real_pips_network_faults_are_told_apart(cause, monkeypatch):
    monkeypatch.delenv("PIP_NO_INDEX")
    with socketserver.TCPServer(("127.0.0.1", 0), _Refuses) as server, socket.socket() as deaf:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        deaf.bind(("127.0.0.1", 0))
        port = (deaf.getsockname() if cause == "no-network" else server.server_address)[1]
        options = ["--index-url", f"https://127.0.0.1:{port}", "--retries", "1", "--timeout", "5", "--dry-run"]
        options += ["--proxy", f"http://127.0.0.1:{port}"] if cause == "proxy" else []
        with pytest.raises(install.PipError) as failure:
            install.run([sys.executable, "-m", "pip", *install.PIP_INSTALL, "absent", *options])
        server.shutdown()
    assert cause_of(str(failure.value)).name == cause


@pytest.mark.parametrize(
    ("printed", "advice"),
    [
        ("OSError: [WinError 206] Der Dateiname oder die Erweiterung ist zu lang", "too long"),
        ("OSError: [Errno 2] No such file\nHINT: this system does not have Windows Long Path support", "too long"),
        ("ReadTimeoutError(...)\nOSError: [WinError 112] Espace insuffisant sur le disque", "disk is full"),
        ("OSError: [Errno 122] Disk quota exceeded", "disk is full"),
        ("OSError: [WinError 32] The process cannot access the file", "holding a file"),
        ("OSError: [WinError 5] Access is denied: 'c10.dll'", "may not be written"),
        ("OSError: [Errno 13] Permission denied", "may not be written"),
        ("NewConnectionError('[WinError 10013]')\nNo matching distribution found for av", "firewall"),
        ("ReadTimeoutError: Read timed out.", "broke off"),
        ("ERROR: HTTP error 503 while getting", "answered with an error"),
        ("THESE PACKAGES DO NOT MATCH THE HASHES", "damaged"),
        ("No matching distribution found for onnxruntime>=1", "no wheel of onnxruntime>=1"),
        ("first\nsomething {new}\n", "last message was: something {new}"),
    ],
)
def test_other_causes(printed, advice):
    assert advice in explain(printed, Path("env"))


@pytest.mark.skipif(os.name != "nt", reason="runs cmd")
@pytest.mark.parametrize(
    ("there", "said", "status"),
    [
        ("python", "ran with ['--dev']", 0),
        ("python that fails", "not installed yet", 1),
        ("the Store's stub, then python", "ran with ['--dev']", 0),
        ("the Store's stub", "python.org", 1),
        ("nothing", "python.org", 1),
        ("python, inside the zip", "Extract All", 1),
    ],
)
def test_install_bat(tmp_path, there, said, status):
    (folder := tmp_path / "мой 声 (1)").mkdir()
    (programs := tmp_path / "programs").mkdir()
    shutil.copy(ROOT / "install.bat", folder)
    if "zip" not in there:
        script = f"import sys\nif '--check' not in sys.argv: print('ran with', sys.argv[1:]); sys.exit({status})"
        (folder / "install.py").write_text(script, "utf-8")
    if "stub" in there:
        (programs / "py.bat").write_text("@exit /b 9009\n", "utf-8")
    path = [programs, *([Path(sys.executable).parent] if "python" in there else [])]
    done = subprocess.run(
        [os.environ["COMSPEC"], "/d", "/c", "call", folder / "install.bat", "--dev"],
        env=os.environ | {"PATH": os.pathsep.join(map(str, path))},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="oem",
    )
    assert (said in done.stdout, done.returncode) == (True, status), done.stdout

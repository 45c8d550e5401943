"""`doctor --fix`, with a real pip, a scratch environment and tiny wheels that stand for torch."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import numpy as np
import pip
import pytest
from machines import CPU_BUILD, RTX_4090, RTX_5090, machine
from signals import cli, save

import vcprep
from vcprep.runtime import files
from vcprep.runtime.machine import drivers, probe
from vcprep.trainers.locate import python_in

TORCH = """
from types import SimpleNamespace as Bag
version, backends = Bag(cuda="12.1" if "+cu" in __version__ else None), Bag()
card = Bag(name="GeForce RTX 4090", total_memory=24 * 2**30, major=8, minor=9)
cuda = Bag(init=int, get_arch_list=lambda: ["sm_86"], device_count=lambda: 1, get_device_properties=lambda index: card)
cuda.mem_get_info = lambda index: (20 * 2**30, card.total_memory)
get_num_threads = lambda: 64
class ones:
    __init__ = lambda self, size, device: None
    __mul__ = sum = item = lambda self, *other: self
"""
# Odd spacing, an escape, and a name in a Chinese code page.
CONFIG = (
    b'{\r\n "spk": {"\\u00e9": 0, "\xc9\xf9": 1, "train": 2},\r\n'
    b' "train": {\r\n  "eps": 1e-09, "betas": [0.8,0.99],\r\n  "batch_size":  90,\r\n  "num_workers": 99\r\n }\r\n}'
)


def wheel(folder, name, version, *needs):
    info = f"{name}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {n}" for n in needs)]
    texts = {
        f"{name}/__init__.py": f"__version__ = {version!r}\n" + TORCH * (name == "torch"),
        f"{info}/METADATA": "\n".join(lines),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    texts[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*texts, f"{info}/RECORD"])
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(path := folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for inner, text in texts.items():
            archive.writestr(inner, text)
    return path


@pytest.fixture
def project(tmp_path):
    for number in range(40):
        save(tmp_path / f"my svc/dataset/44k/me/{number}.wav", np.zeros(500), 100)
    files.write_bytes(tmp_path / "my svc/configs/44k/config.json", CONFIG)
    return tmp_path / "my svc"


@pytest.fixture
def site(project, tmp_path, monkeypatch):
    """The packages of the project's own Python, which has a CPU torch beside an RTX 4090. pip sees only `wheels`."""
    venv.create(project / "venv", symlinks=os.name != "nt")
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(project / "venv")}))
    shutil.copytree(Path(pip.__file__).parent, site / "pip")
    old = {"torch": "2.3.1+cpu", "torchaudio": "2.3.1+cpu", "numpy": "1.23.5", "sympy": "1.12"}
    for name, version in old.items():
        shutil.unpack_archive(wheel(tmp_path / "old", name, version), site, "zip")
    for name, version in {"torch": "2.13.0+cu130", "numpy": "2.4.0", "sympy": "1.14", "nvidia_cublas": "12.1"}.items():
        wheel(tmp_path / "wheels", name, version)
    wheel(tmp_path / "wheels", "torchaudio", "2.3.1+cu121", "torch==2.3.1", "numpy")
    for name in [name for name in os.environ if name.startswith(("PIP_", "PYTHONPATH"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", (tmp_path / "wheels").as_uri())
    monkeypatch.setattr(probe, "_ask_torch", probe._ask_torch.__wrapped__)
    monkeypatch.setattr(drivers, "find_gpus", lambda: [RTX_4090])
    return site


def installed(site):
    return sorted(path.stem for path in site.glob("*.dist-info"))


def test_torch_and_the_config_are_repaired_and_nothing_else_moves(project, site, tmp_path):
    wheel(tmp_path / "wheels", "torch", "2.3.1+cu121", "sympy", "nvidia-cublas")
    result = vcprep.doctor(project, fix=True, confirm=lambda: True)
    assert installed(site) == [
        "numpy-1.23.5",
        "nvidia_cublas-12.1",
        "sympy-1.12",
        "torch-2.3.1+cu121",
        "torchaudio-2.3.1+cu121",
    ]
    assert (result.python, result.device) == (python_in(project), "cuda (GeForce RTX 4090)")
    assert (len(result.fixed), result.fixable, result.advice[0].assumes[:1] == ["torch can use the card"]) == (
        2,
        [],
        False,
    )
    assert not {"cpu-only-torch", "vram-spill", "too-many-workers"} & {finding.id for finding in result.findings}


@pytest.mark.parametrize(("needs", "cause"), [(["absent"], "no such package"), (["sympy>=1.13"], "will not change")])
def test_a_failed_pip_leaves_everything_as_it_was_and_names_the_cause(project, site, tmp_path, needs, cause):
    wheel(tmp_path / "wheels", "torch", "2.3.1+cu121", *needs)
    before = installed(site)
    with pytest.raises(vcprep.VcprepError, match=f"(?s){cause}.*as it was"):
        vcprep.doctor(project, fix=True, yes=True)
    assert (installed(site), (project / "configs/44k/config.json").read_bytes()) == (before, CONFIG)


def test_nothing_is_installed_unasked_nor_at_another_version_nor_for_another_machine(
    project, site, tmp_path, monkeypatch
):
    wheel(tmp_path / "wheels", "torch", "2.3.1+cu121")
    before = installed(site)
    assert vcprep.doctor(project, fix=True, confirm=lambda: False).note == "Nothing was changed."
    vcprep.doctor(project, save_machine=tmp_path / "there.json")
    assert "another computer" in vcprep.doctor(project, machine=tmp_path / "there.json", fix=True, yes=True).note
    monkeypatch.setattr(drivers, "find_gpus", lambda: [RTX_5090])
    assert "another version" in vcprep.doctor(project, fix=True, yes=True).note
    assert installed(site) == before


def test_the_python_is_the_trainers_where_one_is_named(project, site, dataset, tmp_path):
    files.write_json(tmp_path / "m.json", machine(RTX_4090).as_json())
    own = python_in(project)
    assert vcprep.doctor(trainer_python=own).python == own
    assert vcprep.doctor(trainer_path=project / "venv").python == own
    vcprep.tune(dataset, trainer="so-vits-svc-fork", machine=tmp_path / "m.json")
    files.write_text(program := Path(own).with_name("svc.exe"), "")
    result = vcprep.doctor(dataset, trainer_path=program)
    assert (result.python, result.advice[0].trainer) == (own, "so-vits-svc-fork")
    assert f"Python: {own} ({sys.version.split()[0]}, so-vits-svc-fork's)" in str(result)


def test_only_the_values_change_in_a_config_and_no_copy_is_overwritten(project, tmp_path):
    files.write_json(record := tmp_path / "m.json", machine(RTX_4090, torch=CPU_BUILD).as_json())
    config = project / "configs/44k/config.json"
    unasked = cli("doctor", project, "--machine", record, "--fix", stdin=subprocess.DEVNULL)
    assert ("batch_size: 90 -> 5" in unasked.stderr, "add --yes" in unasked.stdout) == (True, True)
    assert config.read_bytes() == CONFIG
    files.write_text(config.with_name("config.json.before-doctor-1"), "earlier")
    done = json.loads(cli("doctor", project, "--machine", record, "--fix", "--yes", "--json").stdout)
    assert [finding["id"] for finding in done["findings"]] == ["cpu-only-torch"]
    assert config.read_bytes() == CONFIG.replace(b" 90", b" 5").replace(b": 99", b': 8,\r\n  "bf16_run": true')
    assert [path.read_bytes() for path in sorted(config.parent.glob("*doctor*"))] == [b"earlier", CONFIG]

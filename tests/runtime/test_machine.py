"""The probe against faked drivers and torches, and the doctor's rules."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from machines import CPU_BUILD, CU126, CU130, GTX_1080, GTX_1660, RTX_4090, RTX_5090, T4, card, machine
from signals import cli, save

import vcprep
from vcprep.diagnosis.machine_rules import examine_machine
from vcprep.diagnosis.repair import plan_repair
from vcprep.runtime import files
from vcprep.runtime.files import GB
from vcprep.runtime.machine import builds, drivers, limits, probe, torch_probe
from vcprep.runtime.machine.devices import choose_device, choose_precision
from vcprep.runtime.machine.probe import merge_gpus, probe_machine, read_machine
from vcprep.runtime.machine.record import Gpu, Torch

UHD = Gpu("intel", "Intel UHD Graphics 620", 0.125, 0.1)


def lay_out(root, **texts):
    for name, text in texts.items():
        files.write_text(root / name, text)


@pytest.mark.parametrize(
    "tree",
    [
        {
            "proc/self/cgroup": "0::/job/step\n",
            "sys/fs/cgroup/job/memory.max": str(GB),
            "sys/fs/cgroup/job/memory.current": str(GB // 2),
            "sys/fs/cgroup/job/memory.stat": f"anon 1\ninactive_file {GB // 4}\n",
            "sys/fs/cgroup/job/cpu.max": "100000 100000",
            "sys/fs/cgroup/job/step/memory.max": "max",
            "sys/fs/cgroup/job/step/cpu.max": "max 100000",
        },
        {
            "proc/self/cgroup": "4:memory:/docker/x\n1:cpu,cpuacct:/docker/x\n0::/\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": str(GB),
            "sys/fs/cgroup/memory/memory.usage_in_bytes": str(GB // 4),
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "50000",
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
        },
    ],
)
def test_container_limits_bind(tmp_path, tree):
    lay_out(tmp_path, **tree)
    assert (limits.usable_cores(tmp_path, {}), limits.memory_bytes(tmp_path, {})) == (1, (GB, 3 * GB // 4))


def test_slurm_limits_bind(tmp_path):
    job = {"SLURM_CPUS_PER_TASK": "1", "SLURM_MEM_PER_CPU": "2048"}
    assert (limits.usable_cores(tmp_path, job), limits.memory_bytes(tmp_path, job)[0]) == (1, 2 * GB)
    assert limits.memory_bytes(tmp_path, {"SLURM_MEM_PER_NODE": "0"}) == pytest.approx(
        limits.memory_bytes(tmp_path, {}), rel=0.2
    )


def test_driver_answers(tmp_path):
    new, old = drivers.parse_nvidia_smi("Tesla T4, 15360, 15000, 580.88, 7.5\nGeForce GTX 1080, 8192, [N/A], 472.12\n")
    assert (new, old.capability) == (Gpu("nvidia", "Tesla T4", 15, 14.65, "7.5", "580.88"), "6.1")
    facts = {"vendor": "0x1002", "mem_info_vram_total": str(16 * GB), "mem_info_vram_used": str(GB)}
    lay_out(tmp_path, **{f"sys/class/drm/card0/device/{name}": text for name, text in facts.items()})
    assert drivers.linux_others(tmp_path) == [Gpu("amd", "AMD graphics", 16, 15)]


@pytest.mark.parametrize(
    ("capability", "driver", "system", "build", "update_to"),
    [
        ("12.0", "576.88", "windows", "cu130", 580),
        ("12.0", "570.86.16", "linux", "cu129", None),
        ("12.0", "580.88", "windows", "cu130", None),
        ("8.0", "525.105.17", "linux", "cu126", None),
        ("8.6", "528.49", "windows", "cu126", None),
        ("6.1", "526.98", "windows", "cu126", 528),
        ("6.1", "470.256.02", "linux", "cu126", 525),
        ("8.6", "516.94", "windows", "cu130", 580),
    ],
)
def test_the_build_exists_for_the_system_and_starts_on_the_driver(capability, driver, system, build, update_to):
    gpu = card("card", capability, driver=driver)
    assert (builds.build_for(gpu, system), builds.driver_needed(gpu, build, system)) == (build, update_to)


LISTING = """GPU 0: Tesla T4 (UUID: GPU-aa11-0000)
GPU 1: NVIDIA A100 (UUID: GPU-aa22-0000)
  MIG 3g.20gb     Device  0: (UUID: MIG-bb11-0000)
  MIG 1g.5gb      Device  1: (UUID: MIG-bb22-0000)
"""


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ("GPU-aa22-0000", [("NVIDIA A100", 40)]),
        ("GPU-aa2, GPU-aa1", [("NVIDIA A100", 40), ("Tesla T4", 15)]),
        ("MIG-bb22-0000", [("NVIDIA A100 MIG 1g.5gb", 5)]),
        ("1,-1,0", [("NVIDIA A100", 40)]),
        *((hiding, []) for hiding in ("GPU-aa", "GPU-cc", "", "-1", "7,0")),
    ],
)
def test_only_the_cards_that_cuda_would_show_are_found(monkeypatch, chosen, expected):
    cards = "Tesla T4, 15360, 15000, 580.88, 7.5\nNVIDIA A100, 40960, 40000, 580.88, 8.0\n"
    monkeypatch.setattr(drivers, "nvidia_smi", lambda first, *rest: LISTING if first == "-L" else cards)
    found = drivers._visible(drivers.nvidia_cards(), {"CUDA_VISIBLE_DEVICES": chosen})
    assert [(gpu.name, gpu.vram_gb) for gpu in found] == expected


def fake_torch(first_kernel, **version):
    properties = SimpleNamespace(name="Tesla T4", total_memory=16 * GB, major=7, minor=5)
    api = SimpleNamespace(init=lambda: None, device_count=lambda: 1, get_arch_list=lambda: ["sm_75"])
    api.get_device_properties, api.mem_get_info = lambda index: properties, lambda index: (12 * GB, 16 * GB)
    versions = SimpleNamespace(**{"cuda": None} | version)
    return SimpleNamespace(
        __version__="2.13.0", version=versions, cuda=api, xpu=api, get_num_threads=lambda: 8, ones=first_kernel
    )


@pytest.mark.parametrize(
    ("version", "expected"),
    [({"cuda": "13.0"}, ("nvidia", "7.5")), ({"hip": "7.2"}, ("amd", None)), ({"xpu": "2026"}, ("intel", None))],
)
def test_torchs_answers_become_cards(version, expected):
    answer = torch_probe.describe(fake_torch(lambda size, device: np.ones(size), **version))
    (gpu,) = merge_gpus([], answer, 99 * GB)
    assert (gpu.vendor, gpu.capability, gpu.vram_free_gb, answer.get("gpu_error")) == (*expected, 12, None)


def test_a_failing_first_kernel_is_reported():
    def fail(size, device):
        raise RuntimeError("no kernel image is available\nmore")

    assert torch_probe.describe(fake_torch(fail, cuda="12.6"))["gpu_error"] == "no kernel image is available"


@pytest.mark.parametrize(
    ("record", "device", "precision"),
    [
        (machine(GTX_1080, torch=CU126), "cuda", "fp32"),
        (machine(GTX_1660), "cuda", "fp32"),
        (machine(T4), "cuda", "fp16"),
        (machine(UHD, RTX_4090), "cuda", "bf16"),
        (machine(T4, RTX_4090), "cuda:1", "bf16"),
        (machine(GTX_1080), "cpu", "fp32"),
        (machine(Gpu("amd", "Radeon RX 6800", 16, 15), torch=Torch("2.13.0", "rocm")), "cuda", "fp16"),
        (machine(Gpu("intel", "Intel Arc A770", 16, 15), torch=Torch("2.13.0", "xpu")), "xpu", "bf16"),
        (machine(Gpu("apple", "Apple M2", 10, 9), torch=Torch("2.13.0", "mps")), "mps", "fp16"),
    ],
)
def test_device_and_precision(record, device, precision):
    assert (choose_device(record).name, choose_precision(choose_device(record))[0]) == (device, precision)
    assert bool(examine_machine(record)) == (device == "cpu")


@pytest.mark.parametrize(
    ("record", "finding", "words"),
    [
        (machine(GTX_1080, torch=CPU_BUILD), "cpu-only-torch", "whl/cu126"),
        (machine(RTX_4090, torch=CPU_BUILD), "cpu-only-torch", "whl/cu130"),
        (machine(card("RTX 3060", "8.6", driver="552.1"), torch=CPU_BUILD), "cpu-only-torch", "whl/cu126"),
        (machine(card("RTX 5090", "12.0", driver="552.1"), torch=CPU_BUILD), "cpu-only-torch", "driver to version 580"),
        (machine(GTX_1080, torch=CU130), "gpu-unsupported", "too old"),
        (machine(RTX_5090, torch=CU126), "gpu-unsupported", "too new"),
        (machine(card("GTX 680", "3.0"), torch=CU126), "gpu-unsupported", "--preset cpu"),
        (machine(T4, torch=replace(CU130, gpu_error="driver is too old")), "gpu-unsupported", "driver is too old"),
        (machine(GTX_1080, torch=None), "torch-missing", "whl/cu126"),
        (machine(T4, ram_free_gb=1.5, swap_used_gb=10), "swapping", "num_workers"),
        (machine(T4, shm_gb=0.0625), "small-shm", "--shm-size"),
        (machine(replace(T4, vram_free_gb=2)), "vram-spill", "Close games"),
        (machine(torch=replace(CPU_BUILD, threads=1)), "threads-idle", "OMP_NUM_THREADS"),
        (machine(T4, disk_free_gb=2), "low-disk", "Free some space"),
        (machine(hidden_gpus=["Tesla T4"]), "gpu-hidden", "hides the Tesla T4"),
        (machine(T4, on_battery=True), "on-battery", "Plug"),
    ],
)
def test_each_fault_gets_one_finding_with_its_fix(record, finding, words):
    (found,) = examine_machine(record)
    assert found.id == finding
    assert words in str(found)


@pytest.mark.parametrize(
    "record", [machine(torch=CPU_BUILD), machine(UHD, torch=CPU_BUILD), machine(RTX_4090, swap_used_gb=6)]
)
def test_a_healthy_machine_gets_no_findings(record):
    assert examine_machine(record) == []


def trainers_python(gpu, version, python_version, system="windows", **packages):
    """A machine whose trainer has the CPU build of that torch."""
    packages = {"torch": f"{version}+cpu"} | packages
    own = {"os": system, "python": "py", "python_version": python_version, "packages": packages}
    return machine(gpu, torch=Torch(f"{version}+cpu", "cpu"), **own)


@pytest.mark.parametrize(
    ("record", "pins", "build"),
    [
        (
            trainers_python(RTX_4090, "2.0.0", "3.9.13", torchaudio="2.0.1+cpu", torchvision="0.15.1", numpy="1.23.5"),
            "torch==2.0.0+cu118 torchaudio==2.0.1+cu118 torchvision==0.15.1+cu118 numpy==1.23.5",
            "cu118",
        ),
        (trainers_python(RTX_4090, "1.13.1", "3.8.10"), "torch==1.13.1+cu117", "cu117"),
        (trainers_python(RTX_5090, "2.7.1", "3.11.9"), "torch==2.7.1+cu128", "cu128"),
        (trainers_python(GTX_1080, "2.8.0", "3.11.9"), "torch==2.8.0+cu126", "cu126"),
        (trainers_python(replace(T4, driver="472.12"), "2.3.1", "3.10.0"), "torch==2.3.1+cu118", "cu118"),
        (trainers_python(replace(RTX_5090, driver="576.8"), "2.9.0", "3.12.0"), "torch==2.9.0+cu128", "cu128"),
        (trainers_python(T4, "2.13.0", "3.11.9", torchaudio="2.8.0"), "torch==2.13.0+cu130", "cu130"),
        (
            trainers_python(Gpu("amd", "Radeon RX 7900 XT", 20, 19), "2.6.0", "3.11.9", "linux"),
            "torch==2.6.0+rocm6.2.4",
            "rocm6.2.4",
        ),
    ],
)
def test_a_repair_keeps_the_versions_that_are_there(record, pins, build):
    repair = plan_repair(record)
    assert repair.commands == [f"py -m pip install {pins} --index-url {builds.INDEX}/{build}".split()]
    assert repair.moves_from is None
    assert "in py " in examine_machine(record)[0].message


def test_where_no_build_of_that_version_drives_the_card_the_nearest_for_that_python_is_named():
    record = trainers_python(RTX_5090, "2.0.0", "3.9.13", torchaudio="2.0.1")
    assert plan_repair(record).versions == {"torch": "2.7.1", "torchaudio": "2.7.1"}
    assert "No published build of torch 2.0.0" in examine_machine(record)[0].fix
    too_old = replace(record, python_version="3.8.10")
    assert (plan_repair(too_old), "Python 3.9 to" in examine_machine(too_old)[0].fix) == (None, True)


def test_a_torch_that_does_not_load_is_reinstalled_alone_and_an_absent_one_suits_its_python():
    broken = machine(T4, torch=None, torch_error="DLL load failed", packages={"torch": "2.4.1+cu124"})
    assert plan_repair(broken).commands[0][4:7] == ["--force-reinstall", "--no-deps", "torch==2.4.1+cu124"]
    assert plan_repair(machine(T4, torch=None, python_version="3.9.13")).versions == {"torch": "2.8.0"}
    assert plan_repair(machine(T4, torch=None, packages={"torchaudio": "2.3.1"})).versions["torch"] == "2.3.1"


def test_the_right_build_on_an_old_driver_is_not_installed_again():
    record = machine(replace(RTX_5090, driver="576.88"), torch=replace(CU130, gpu_error="driver is too old"))
    assert (plan_repair(record), "driver to version 580" in examine_machine(record)[0].fix) == (None, True)


def test_a_missing_visual_cpp_runtime_is_named_and_torch_is_not_blamed(tmp_path, monkeypatch):
    words = "Microsoft Visual C++ Redistributable is not installed, this may lead to the DLL load failure."
    files.write_text(tmp_path / "torch/__init__.py", f"print({words!r}); raise OSError('[WinError 126] c10.dll')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(probe, "_ask_torch", probe._ask_torch.__wrapped__)
    record = probe_machine()
    finding = examine_machine(record)[0]
    assert ("Visual C++" in finding.message, sys.executable in finding.message) == (True, True)
    assert ("vc_redist.x64.exe" in finding.fix, "pip" in finding.fix, plan_repair(record)) == (True, False, None)


def test_the_doctor_works_when_torch_is_broken_and_saves_a_readable_record(tmp_path):
    files.write_text(tmp_path / "torch/__init__.py", "raise OSError('DLL load failed')")
    done = cli(
        "doctor", "--json", "--save-machine", tmp_path / "me.json", env=os.environ | {"PYTHONPATH": str(tmp_path)}
    )
    finding = json.loads(done.stdout)["findings"][0]
    assert (finding["id"], "DLL load failed" in finding["message"]) == ("torch-missing", True)
    assert read_machine(tmp_path / "me.json").cpus == limits.usable_cores()


def findings(folder, record):
    files.write_json(path := folder.with_name("machine.json"), record.as_json())
    return {finding.id: str(finding) for finding in vcprep.doctor(folder, machine=path).findings}


def test_the_doctor_reads_a_so_vits_project(tmp_path):
    for number in range(89):
        save(tmp_path / f"svc/dataset/44k/me/{number}.wav", np.zeros(3000 if number < 9 else 800), 100)
    files.write_json(tmp_path / "svc/configs/44k/config.json", {"train": {"batch_size": 30, "num_workers": 32}})
    found = findings(tmp_path / "svc", machine(GTX_1080, torch=CU126))
    assert found.keys() == {"long-clips", "vram-spill", "few-steps-per-epoch", "too-many-workers"}
    assert "9 of 89 clips" in found["long-clips"]
    files.write_json(tmp_path / "svc/configs/44k/config.json", {"train": {"batch_size": 4, "num_workers": 1}})
    assert findings(tmp_path / "svc", machine(GTX_1080, torch=CU126)).keys() == {"long-clips", "threads-idle"}


@pytest.mark.parametrize("audio_folder", ["0_gt_wavs", "sliced_audios"])
def test_the_doctor_finds_the_clips_that_rvc_and_applio_drop(tmp_path, audio_folder):
    for number, seconds in enumerate([0.2, 3, 6.7, 6.8, 10]):
        save(tmp_path / f"rvc/logs/me/{audio_folder}/{number}.wav", np.zeros(int(100 * seconds)), 100, subtype="FLOAT")
    found = findings(tmp_path / "rvc", machine(T4))
    assert ("2 of 5" in found["long-clips"], "1 of 5" in found["short-clips"]) == (True, True)


def test_the_installer_picks_the_build_from_the_card_with_the_standard_library_alone():
    code = (
        "import install; from vcprep.runtime.machine import drivers; "
        "drivers.find_gpus = lambda: drivers.parse_nvidia_smi('GeForce GTX 1080, 8192, 8000, 580.88, 6.1'); "
        "print(install.choose_build()[0])"
    )
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-S", "-c", code], cwd=root, text=True).strip() == "cu126"

"""Invented but typical machines."""

from dataclasses import replace

from vcprep.runtime.machine.record import Gpu, Machine, Torch

CPU_BUILD = Torch("2.13.0+cpu", "cpu")
CU126 = Torch("2.13.0+cu126", "cuda", ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"])
CU130 = Torch("2.13.0+cu130", "cuda", ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"])


def card(name, capability, vram_gb=8, driver="580.88"):
    return Gpu("nvidia", name, vram_gb, 0.9 * vram_gb, capability, driver)


GTX_1080, GTX_1660 = card("GeForce GTX 1080", "6.1"), card("GeForce GTX 1660", "7.5", 6)
T4, RTX_4090 = card("Tesla T4", "7.5", 15), card("GeForce RTX 4090", "8.9", 24)
RTX_5090 = card("GeForce RTX 5090", "12.0", 32)


def machine(*gpus, torch=CU130, **changes):
    return replace(Machine("windows", 16, 32, 20, gpus=list(gpus), torch=torch), **changes)

"""Repairs of the torches that have no build for CUDA 12."""

from dataclasses import replace

import pytest
from machines import GTX_1080, RTX_4090, RTX_5090, machine

from vcprep.diagnosis.repair import plan_repair
from vcprep.diagnosis.torch_rules import examine_torch
from vcprep.runtime.machine.record import Gpu, Torch

OLD_DRIVER = replace(RTX_4090, driver="566.36")


def having(gpu, version, python="3.12.0", system="windows", **packages):
    own = {"os": system, "python_version": python, "packages": {"torch": version} | packages}
    return machine(gpu, torch=Torch(version, "cpu"), **own)


@pytest.mark.parametrize(
    ("record", "pins", "words"),
    [
        (having(RTX_4090, "2.16.0"), "torch==2.16.0+cu132", "Run: "),
        (
            having(RTX_4090, "2.15.0", torchaudio="2.11.0", torchvision="0.29.2"),
            "torch==2.15.0+cu132 torchaudio==2.11.1+cu132 torchvision==0.29.2+cu132",
            "Run: ",
        ),
        (having(RTX_4090, "2.12.0", torchaudio="2.11.1"), "torch==2.12.0+cu130 torchaudio==2.11.0+cu130", "Run: "),
        (having(GTX_1080, "2.16.0", torchaudio="2.11.1"), "torch==2.14.1+cu126 torchaudio==2.11.0+cu126", "No pub"),
        (having(OLD_DRIVER, "2.15.0"), "torch==2.14.1+cu126", "needs NVIDIA driver 580"),
        (having(OLD_DRIVER, "2.16.0", "3.15.0"), "torch==2.16.0+cu132", "driver to version 580"),
        (having(replace(RTX_5090, driver="576.8"), "2.16.0"), "torch==2.16.0+cu132", "driver to version 580"),
        (having(Gpu("amd", "Radeon RX 7900 XT", 20, 19), "2.15.0", system="linux"), "torch==2.15.0+rocm7.14", "Run: "),
        (having(RTX_4090, "2.99.0"), "torch==2.16.0+cu132", "does not know whether torch 2.99.0"),
    ],
)
def test_only_a_published_build_is_planned(record, pins, words):
    assert [word for word in plan_repair(record).commands[-1] if "==" in word] == pins.split()
    assert words in next(examine_torch(record)).fix


def test_a_python_that_is_too_new_for_an_old_card_is_named():
    record = having(GTX_1080, "2.16.0", "3.15.0")
    assert plan_repair(record) is None and "to 3.14" in next(examine_torch(record)).fix

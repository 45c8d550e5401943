"""The doctor's one set of values, and the epoch time that it gives with them."""

import json
import random
import re
from dataclasses import replace

import numpy as np
import pytest
from machines import CPU_BUILD, CU126, CU130, GTX_1080, GTX_1660, RTX_4090, RTX_5090, T4, card, machine
from signals import cli, save

import vcprep
from vcprep import trainers
from vcprep.dataset.folder import Dataset
from vcprep.diagnosis.advice import TunerInputs, recommend
from vcprep.diagnosis.epoch_time import epoch_seconds
from vcprep.diagnosis.project import Project
from vcprep.diagnosis.project_rules import examine_settings
from vcprep.errors import VcprepError
from vcprep.pipeline.doctor.projects import default_preset
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.machine.record import Gpu, Torch
from vcprep.sizing.cost import Settings
from vcprep.trainers.base import TrainOptions
from vcprep.tuning.config import read_config


def saved(folder, record):
    files.write_json(path := folder / "machine.json", record.as_json())
    return path


@pytest.fixture
def costs(dataset):
    return {
        name: trainers.for_dataset(name, Context(), Dataset(dataset), TrainOptions()).cost("medium")
        for name in trainers.NAMES
    }


def test_following_the_advice_leaves_nothing_to_find_and_the_advice_the_same(costs, tmp_path):
    draw, faulted = random.Random(0), 0
    for _ in range(400):
        cards = draw.sample([GTX_1080, GTX_1660, T4, RTX_4090, RTX_5090], draw.choice([0, 1, 1, 1, 2]))
        ram_gb = draw.choice([8, 16, 64])
        record = machine(
            *(replace(gpu, vram_free_gb=gpu.vram_gb * draw.random()) for gpu in cards),
            torch=draw.choice([CPU_BUILD, CU126, CU130, None]),
            cpus=draw.choice([1, 2, 8, 64]),
            ram_gb=ram_gb,
            ram_free_gb=ram_gb * draw.random(),
            shm_gb=draw.choice([None, 0.0625, 8]),
        )
        name, items = draw.choice(trainers.NAMES), draw.choice([1, 5, 30, 89, 2000])
        own = Settings(draw.randint(1, 64), draw.choice([0, 1, 4, 32]), draw.choice(["fp32", "fp16", "bf16"]), "cuda")
        cost = replace(costs[name], items=items)
        project = Project(
            trainer=name, clip_seconds=[5] * items, cost=cost, settings=own, where="it", config_file=tmp_path
        )
        inputs = TunerInputs(default_preset(record))
        try:
            first = recommend(project, record, inputs)
        except VcprepError:
            assert ram_gb == 8
            continue
        for finding in examine_settings(project, first):
            faulted += 1
            quoted = re.findall(r"(\w+) to (\"?\w+\"?)", finding.fix)
            assert quoted
            assert all(json.dumps(first.advice.values[key]) == value for key, value in quoted)
        followed = replace(project, settings=replace(own, **first.advice.values))
        assert (second := recommend(followed, record, inputs)) == first
        assert examine_settings(followed, second) == []
    assert faulted > 300


@pytest.mark.parametrize("trainer", trainers.NAMES)
def test_the_doctor_gives_what_the_tuner_will_choose_once_torch_is_repaired(dataset, tmp_path, trainer):
    repaired = saved(tmp_path, machine(GTX_1080, torch=CU126))
    tuned = vcprep.tune(dataset, trainer=trainer, machine=repaired).train
    (advice,) = vcprep.doctor(dataset, machine=saved(tmp_path, machine(GTX_1080, torch=CPU_BUILD))).advice
    assert {"batch_size", "num_workers", "precision"} <= advice.values.keys()
    assert advice.values.items() <= tuned.items()
    assert (advice.device, advice.assumes) == (GTX_1080.name, ["torch can use the card"])


def test_a_so_vits_project_gets_one_batch_size_and_a_range(tmp_path):
    for number in range(30):
        save(tmp_path / f"svc/dataset/44k/me/{number}.wav", np.zeros(900), 100)
    files.write_json(tmp_path / "svc/configs/44k/config.json", {"train": {"batch_size": 30, "fp16_run": True}})
    record = saved(tmp_path, machine(GTX_1080, torch=CU126, ram_free_gb=1.5, swap_used_gb=10))
    text = str(vcprep.doctor(tmp_path / "svc", machine=record))
    assert re.findall(r"batch_size(?: to)? +(\d+)", text) == ["3"] * 3
    assert re.search(r"once memory has been freed.*expect [\d.]+ to [\d.]+ s an epoch .* estimate", text, re.DOTALL)
    result = json.loads(cli("doctor", tmp_path / "svc", "--machine", record, "--json").stdout)
    assert result["advice"][0]["values"] == {"batch_size": 3, "num_workers": 2, "precision": "fp32"}
    fixes = {finding["id"]: finding["fix"] for finding in result["findings"]}
    assert fixes["wrong-precision"].startswith("Set fp16_run to false in")
    assert fixes["too-many-workers"].startswith("Set num_workers to 2 in")


@pytest.mark.parametrize("torch", [Torch("2.13.0", "mps"), None])
def test_so_vits_is_kept_from_half_precision_on_a_mac(tmp_path, torch):
    save(tmp_path / "svc/dataset/44k/me/0.wav", np.zeros(500), 100)
    files.write_json(config := tmp_path / "svc/configs/44k/config.json", {"train": {"batch_size": 1, "fp16_run": True}})
    mac = machine(Gpu("apple", "Apple silicon", *[10 if torch else 0] * 2), torch=torch, os="macos")
    (advice,) = vcprep.doctor(tmp_path / "svc", machine=saved(tmp_path, mac), fix=True, yes=True).advice
    assert (advice.device, files.read_json(config)["train"]["fp16_run"]) == ("Apple silicon", False)


def test_what_the_tuner_timed_on_this_machine_outranks_the_arithmetic(dataset, tmp_path):
    record = saved(tmp_path, machine(torch=CPU_BUILD))
    vcprep.tune(dataset, machine=record)
    stored = files.read_json(dataset / "config.json")
    stored["train"]["batch_size"] = stored["tuned"]["batch_size"] = 3
    timed = {"sweep": [{"batch_size": 3}], "prediction": {"steps_per_second": 0.1}}
    files.write_json(dataset / "config.json", stored | timed)
    (advice,) = vcprep.doctor(dataset, machine=record).advice
    best_s, worst_s = advice.estimated_epoch_seconds
    assert advice.values["batch_size"] == 3
    assert best_s < 10 * advice.steps_per_epoch < worst_s


@pytest.mark.parametrize(
    ("trainer", "record", "clips", "clip_s", "batch", "reported_s"),
    [
        ("rvc", machine(T4), 265, 3.7, 8, 25),
        ("rvc", machine(card("GeForce RTX 3060", "8.6", 12)), 35, 3.7, 17, 4),
        ("rvc", machine(card("GeForce RTX 3050", "8.6", 6)), 265, 3.7, 4, 65),
        ("so-vits-svc-fork", machine(T4), 2367, 6, 12, 300),
        ("so-vits-svc-fork", machine(cpus=2), 10, 9.7, 2, 5 * 15),
        ("so-vits-svc-fork", machine(cpus=1), 10, 2.5, 1, 10 * 9),
        ("ddsp-svc", machine(cpus=1), 30, 5, 3, 10 * 1),
    ],
)
def test_the_range_holds_the_times_that_it_was_fitted_to(costs, trainer, record, clips, clip_s, batch, reported_s):
    cost = replace(costs[trainer], items=clips)
    project = Project(
        trainer=trainer,
        clip_seconds=[clip_s] * clips,
        cost=cost,
        workload=trainers.program_called(trainer).workload,
        settings=None,
        where="",
    )
    best_s, worst_s = epoch_seconds(project, Settings(batch, 4, "fp32", "cuda" if record.gpus else "cpu"), record)
    assert best_s <= reported_s <= worst_s <= 5 * best_s


def test_fixing_a_datasets_config_ends_the_bad_edit_and_makes_no_new_one(dataset, tmp_path):
    vcprep.tune(dataset, machine=saved(tmp_path, machine(RTX_4090)))
    stored = files.read_json(dataset / "config.json")
    stored["train"] |= {"batch_size": 5000, "max_steps": 77}
    files.write_json(dataset / "config.json", stored)
    result = vcprep.doctor(dataset, machine=saved(tmp_path, machine(GTX_1660)), fix=True, yes=True)
    config = read_config(dataset)
    assert (result.findings, config.edits["builtin"]) == ([], {"max_steps": 77})
    assert result.advice[0].values.items() <= config.train.items()
    assert files.read_json(dataset / "config.json.before-doctor-1") == stored

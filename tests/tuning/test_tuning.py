import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from machines import CPU_BUILD, CU126, GTX_1080, RTX_4090, RTX_5090, T4, card, machine

import vcprep
from vcprep import VcprepError
from vcprep.dataset.folder import Dataset
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.files import GB
from vcprep.runtime.machine.devices import choose_device
from vcprep.sizing.cost import Budget, Settings
from vcprep.sizing.estimate import estimate
from vcprep.sizing.presets import load_preset, preset_for
from vcprep.trainers import sovits
from vcprep.trainers.base import TrainOptions
from vcprep.trainers.builtin import Builtin
from vcprep.tuning.search import Trial, measure
from vcprep.tuning.trial_cache import cached_trials
from vcprep.tuning.tuner import TuneOptions, with_flags
from vcprep.voice.model import sizes
from vcprep.voice.training import trial
from vcprep.voice.training.trial import trial_runner

SO_VITS = sovits._cost(longest_s=9, items=2000)
LAPTOP = machine(GTX_1080, torch=CU126)


def plan(record, cost=SO_VITS, preset="laptop"):
    return estimate(record, load_preset(preset), cost, {})


@pytest.mark.parametrize("preset", ["cpu", "laptop", "desktop", "workstation", "colab"])
@pytest.mark.parametrize(
    "record", [LAPTOP, machine(T4, cpus=2), machine(RTX_4090, RTX_4090), machine(torch=CPU_BUILD, ram_free_gb=6)]
)
@pytest.mark.parametrize("cost", [SO_VITS, sizes.cost(sizes.SIZES["large"], 1024, 900 * 3600)])
def test_every_plan_fits_what_is_free_and_gives_its_reasons(preset, record, cost):
    chosen = plan(record, cost, preset)
    free = Budget.everything_free(record, choose_device(record, chosen.settings.device), chosen.settings.processes)
    assert free.exceeded_by(cost, chosen.settings) is None
    assert all(chosen.reasons[key].endswith(".") for key in cost.keys)
    assert cost.fewest_workers <= chosen.settings.num_workers <= record.cpus
    assert not chosen.settings.data_on_device


def test_the_batch_follows_free_memory_clip_length_precision_and_dataset_size():
    def batch(record=LAPTOP, cost=SO_VITS):
        return plan(record, cost).settings.batch_size

    assert batch(machine(replace(GTX_1080, vram_free_gb=4.5), torch=CU126)) < batch()
    assert batch(cost=sovits._cost(3, 2000)) > 2 * batch()
    assert batch(machine(card("RTX 2080", "7.5"))) > batch()
    assert batch(machine(RTX_4090), replace(SO_VITS, items=40)) == 5


def test_workers_are_limited_by_ram_and_shared_memory():
    workers = [
        plan(machine(RTX_4090, **changes)).settings.num_workers
        for changes in ({}, {"ram_free_gb": 7}, {"shm_gb": 0.0625})
    ]
    assert workers[0] > workers[1] > workers[2] == 1


def test_the_laptop_model_is_estimated_to_fit_a_4_gb_card():
    cost = sizes.cost(sizes.SIZES[load_preset("laptop").model_size], 1024, 3600)
    settings = plan(machine(card("GTX 1650", "7.5", 4)), cost).settings
    assert (settings.batch_size, settings.data_on_device) == (cost.largest_batch, True)


def test_a_machine_that_is_too_small_is_refused_with_the_reason():
    with pytest.raises(VcprepError, match=r"GB of RAM, with 1\.50 GB"):
        plan(replace(LAPTOP, ram_free_gb=1.5))


def test_a_preset_is_chosen_from_the_hardware():
    records = [machine(GTX_1080, torch=CPU_BUILD), machine(T4, cpus=2), machine(RTX_4090), LAPTOP, machine(RTX_5090)]
    assert [preset_for(record) for record in records] == ["cpu", "colab", "desktop", "laptop", "workstation"]


def test_the_search_takes_the_smallest_setting_near_the_best():
    record = machine(torch=CPU_BUILD, cpus=64, ram_free_gb=30)
    cost = replace(SO_VITS, item_bytes=1e6, largest_cpu_batch=64, fewest_workers=0, keys=("threads",))

    def pretend(settings, budget):
        by_batch = {4: 50, 8: 80, 16: 99, 32: 100, 64: 0}[settings.batch_size]
        by_threads = min(settings.threads, 32) / (1 + settings.threads / 1000)
        return Trial(settings, by_batch * by_threads * (1 + settings.num_workers), worker_bytes=4 * GB)

    chosen = plan(record, cost, "cpu")
    chosen.cores = 64
    measure(chosen, pretend)
    assert (chosen.settings.batch_size, chosen.settings.threads) == (16, 32)
    assert chosen.settings.num_workers == 4  # more would be faster, but were measured to need too much RAM


def test_a_trial_that_outgrows_its_budget_is_ended_and_not_fatal():
    with trial_runner(Context(), 16) as run_trial:
        assert run_trial(Settings(4, 0, "fp32", "cpu"), Budget(0.08 * GB, 0, 0)).items_per_second == 0


@pytest.fixture
def tune(dataset, tmp_path):
    def run(record=LAPTOP, **options):
        files.write_json(tmp_path / "machine.json", record.as_json())
        vcprep.tune(dataset, machine=tmp_path / "machine.json", **options)
        return json.loads((dataset / "config.json").read_text("utf-8"))

    return run


def edit(dataset, encoding="utf-8", **values):
    config = files.read_json(dataset / "config.json")
    config["train"] = {key: value for key, value in (config["train"] | values).items() if value is not None}
    (dataset / "config.json").write_text(json.dumps(config), encoding)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_edits_survive_retuning_for_their_own_trainer_alone(dataset, tune, capsys, encoding):
    tuned = tune()["train"]["batch_size"]
    edit(dataset, encoding, batch_size=5000)
    config = tune(machine(T4))
    assert (config["train"]["batch_size"], config["basis"]["batch_size"], config["train"]["precision"]) == (
        5000,
        "edited",
        "fp16",
    )
    assert "will not fit" in capsys.readouterr().err
    assert tune(trainer="rvc")["train"]["batch_size"] < 10
    assert tune()["train"]["batch_size"] == 5000
    edit(dataset, batch_size=None)
    assert tune()["train"]["batch_size"] == tuned


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"batchsize": 4}, 'Did you mean "batch_size"'),
        ({"batch_size": 0}, "train.batch_size"),
        ({"precision": "fp8"}, "'fp32'"),
    ],
)
def test_a_mistyped_config_is_named_and_left_alone(dataset, tune, values, words):
    tune()
    edit(dataset, **values)
    before = (dataset / "config.json").read_bytes()
    with pytest.raises(VcprepError, match=words):
        tune()
    assert (dataset / "config.json").read_bytes() == before


def test_the_users_own_preset(tune, tmp_path):
    files.write_json(mine := tmp_path / "mine.json", {"model_size": "large", "device": "cpu"})
    train = tune(preset=mine)["train"]
    assert (train["model_size"], train["device"]) == ("large", "cpu")
    files.write_json(mine, {"memory_shar": 0.5})
    with pytest.raises(VcprepError, match="memory_share"):
        tune(preset=mine)


def test_keywords_and_numbers_may_be_spelt_loosely(tune, tmp_path):
    (own := tmp_path / "own.json").write_text('{"format": 1.0, "device": " CPU", "model_size": "Large"}', "utf-8")
    settings = tune(preset=own)["train"]
    assert (settings["device"], settings["model_size"]) == ("cpu", "large")


def test_a_trainer_changed_in_the_config_is_refused_and_no_edit_is_lost(dataset, tune):
    tune()
    edit(dataset, batch_size=3)
    text = (path := dataset / "config.json").read_text("utf-8")
    path.write_text(text.replace('"builtin"', '"rvc"', 1), "utf-8")
    with pytest.raises(VcprepError, match="--trainer"):
        tune()
    path.write_text(text.replace('"builtin"', '"Builtin"', 1), "utf-8")
    assert tune()["train"]["batch_size"] == 3


RTX_2060, RTX_3090 = card("GeForce RTX 2060", "7.5", 6), card("GeForce RTX 3090", "8.6", 24)
BUSY_3090 = replace(RTX_3090, vram_free_gb=0.3)


@pytest.mark.parametrize(
    ("gpus", "system", "preset", "edits", "cards", "precision"),
    [
        ((RTX_5090, RTX_5090), "linux", None, {}, (0,), "bf16"),
        ((RTX_3090, RTX_3090), "linux", "workstation", {}, (0, 1), "bf16"),
        ((RTX_3090, RTX_3090), "windows", "workstation", {}, (0,), "bf16"),
        ((RTX_2060, RTX_4090), "linux", "workstation", {}, (1,), "bf16"),
        ((RTX_2060, RTX_4090), "linux", "workstation", {"processes": 2}, (1, 0), "fp16"),
        ((BUSY_3090, RTX_3090), "linux", "workstation", {}, (1,), "bf16"),
        ((BUSY_3090, RTX_3090, RTX_4090, RTX_3090), "linux", "workstation", {}, (1, 3), "bf16"),
    ],
)
def test_several_cards_are_used_only_when_asked_and_alike(dataset, tune, gpus, system, preset, edits, cards, precision):
    record = machine(*gpus, os=system)
    tune(record, preset=preset)
    edit(dataset, **edits)
    planned = Settings(**tune(record, preset=preset)["train"])
    settings = with_flags(
        Context(), planned, Builtin(Context(), Dataset(dataset), TrainOptions()), record, TuneOptions()
    )
    assert (settings.processes, settings.cards, settings.precision) == (len(cards), cards, precision)


def gpu_plan():
    cost = sizes.cost(sizes.SIZES["large"], 1024, 600)
    return plan(machine(RTX_4090), cost, "desktop")


def test_a_slow_start_of_the_card_costs_no_trials(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("vcprep.tuning.trial_cache.time", SimpleNamespace(monotonic=lambda: now[0]))

    def pretend(settings, budget):
        now[0] += 2 if now[0] else 41
        return Trial(settings, settings.batch_size)

    chosen = gpu_plan()
    measure(chosen, cached_trials(pretend, "a cold laptop"))
    assert (chosen.settings.batch_size, chosen.measured) == (64, {"batch_size"})


def test_a_sweep_cut_short_keeps_the_estimate_and_does_not_call_it_measured():
    chosen = gpu_plan()
    measure(chosen, lambda settings, budget: Trial(settings, 99) if settings.batch_size == 4 else None)
    assert (chosen.settings.batch_size, chosen.measured) == (64, set())


@pytest.mark.parametrize("memory", ["RAM", "VRAM"])
def test_a_failed_trial_names_the_memory_that_ran_out(memory):
    chosen = gpu_plan()
    allowed = chosen.budget.vram_bytes if memory == "VRAM" else chosen.budget.ram_bytes
    with pytest.raises(VcprepError, match=f"{allowed / GB:.1f} GB of {memory}"):
        measure(chosen, lambda settings, budget: Trial(settings, 0, short_of=memory))


@pytest.mark.parametrize(("device", "free_gb", "over"), [("cuda", 1, False), ("cuda", 0.1, True), ("cpu", 1, True)])
def test_a_cards_mapped_libraries_do_not_end_its_trial(monkeypatch, device, free_gb, over):
    monkeypatch.setattr(trial._RamGuard, "_watch", lambda guard: None)
    monkeypatch.setattr(trial, "memory_bytes", lambda: (8 * GB, free_gb * GB))
    (guard := trial._RamGuard()).hold_to(Budget(1.5 * GB, 6 * GB, 0), device)
    guard.peak_bytes = 2.4 * GB
    assert guard.is_over() == over

"""What every public function promises: events, cancelling, one kind of failure, and room for other calls."""

import dataclasses
import inspect
import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from signals import manifest, phrase, save, talk

import vcprep
from vcprep import Cancelled, Message, Progress, VcprepError
from vcprep.dataset.records import SliceSettings
from vcprep.runtime import files
from vcprep.runtime.parallel.workers import Workers
from vcprep.stages.slicing.stage import SliceOptions
from vcprep.trainers.base import TrainOptions
from vcprep.tuning.stage import TuneOptions
from vcprep.voice.training.checkpoints import checkpoint_paths, load_checkpoint

COMMANDS = [name for name in vcprep.__all__ if name.islower() and name not in ("measure_loudness", "track_pitch")]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_takes_a_listener_and_can_be_cancelled(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (cancel := threading.Event()).set()
    parameters = inspect.signature(function := getattr(vcprep, name)).parameters.values()
    needed = {each.name: "rvc" for each in parameters if each.default is each.empty and each.kind != each.VAR_KEYWORD}
    with pytest.raises(Cancelled):
        function(**needed, on_event=print, cancel=cancel)
    assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize(
    ("function", "kinds", "own"),
    [
        (vcprep.slice, (SliceSettings, SliceOptions, Workers), {"raw", "out", "device"}),
        (vcprep.tune, (TrainOptions, TuneOptions), {"dataset", "trainer", "machine"}),
        (vcprep.train, (TrainOptions, TuneOptions, Workers), {"dataset", "trainer"}),
        (vcprep.export, (TrainOptions, TuneOptions, Workers), {"dataset", "dest", "to", "machine"}),
    ],
)
def test_every_argument_arrives_in_a_typed_object_with_the_same_default(function, kinds, own):
    defaults = {field.name: field.default for kind in kinds for field in dataclasses.fields(kind)}
    for name, parameter in inspect.signature(function).parameters.items():
        if name not in {*own, "on_event", "cancel"}:
            assert name in defaults, f"{name} would do nothing"
            assert parameter.default in (None, defaults[name])


def test_a_listener_hears_everything_and_nothing_is_printed(tmp_path, capfd):
    save(tmp_path / "raw/a.wav", talk(12)[0])
    events = []
    for options in ({"lufs": -20}, {"max_seconds": 5}):
        vcprep.slice(tmp_path / "raw", tmp_path / "out", on_event=events.append, **options)
    assert capfd.readouterr() == ("", "")
    assert Message("Keeping this dataset's --lufs -20.0.") in events
    ends = [event for event in events if isinstance(event, Progress) and event.ended]
    assert [(event.task, event.done / event.total) for event in ends] == [("Slicing", 1)] * 2


def test_cancelled_slicing_keeps_what_is_finished(tmp_path, monkeypatch):
    monkeypatch.setattr("vcprep.runtime.context._EVENT_GAP_S", 0)
    for seed in range(24):
        save(tmp_path / f"raw/{seed}.wav", phrase(1, seed=seed))
    cancel = threading.Event()
    with pytest.raises(Cancelled):
        vcprep.slice(
            tmp_path / "raw", tmp_path / "out", jobs=1, cancel=cancel, on_event=lambda e: e.done and cancel.set()
        )
    assert 0 < vcprep.slice(tmp_path / "raw", tmp_path / "out").sliced_now < 24
    assert len(manifest(tmp_path / "out")) == 24


def test_a_systems_error_is_a_vcprep_error_with_that_as_its_cause(tmp_path):
    raw = save(tmp_path / "a.wav", phrase(1))
    with pytest.raises(VcprepError, match="may be written to") as caught:
        vcprep.slice(raw, save(tmp_path / "file", phrase(1)) / "out")
    assert isinstance(caught.value.__cause__, OSError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    with pytest.raises(VcprepError, match="nonsense"):
        vcprep.run(raw, tmp_path / "out", nonsense=1)


def when_training(action):
    """A listener that acts once, after the first step."""
    waiting = [action]

    def listen(event):
        if isinstance(event, Progress) and event.task == "Training" and event.done and waiting:
            waiting.pop()()

    return listen


def test_a_dataset_is_reviewed_while_it_trains_and_a_cancelled_run_is_saved(ready, tmp_path):
    vcprep.train(ready, max_steps=1)
    cancel, unwanted = threading.Event(), manifest(ready)[0]["id"]

    def meanwhile():
        assert vcprep.exclude(ready, [unwanted]).changed == [unwanted]
        assert vcprep.report(ready).clips == len(manifest(ready)) - 1
        assert vcprep.convert(ready, save(tmp_path / "a.wav", phrase(1)), tmp_path / "b.wav", speaker="ann").files
        with pytest.raises(VcprepError, match="already working"):
            vcprep.slice(tmp_path / "a.wav", ready, replace=True)
        cancel.set()

    with pytest.raises(Cancelled):
        vcprep.train(ready, max_steps=10**6, on_event=when_training(meanwhile), cancel=cancel)
    steps = files.read_json(ready / "runs/builtin/summary.json")["steps"]
    assert checkpoint_paths(ready / "runs/builtin")[0].stem == f"step-{steps}" != "step-1"
    assert not manifest(ready)[0]["kept"]


def test_runs_in_two_threads_do_not_disturb_each_other(ready, tmp_path):
    def weights(folder):
        events = []
        vcprep.train(folder, max_steps=12, on_event=events.append)
        assert [str(folder) in event.text for event in events if "report.html" in getattr(event, "text", "")] == [True]
        return load_checkpoint(checkpoint_paths(folder / "runs/builtin")[0])[1]["network.out.weight"].tobytes()

    copies = [shutil.copytree(ready, tmp_path / name) for name in "ab"]
    with ThreadPoolExecutor(2) as threads:
        together = list(threads.map(weights, copies))
    assert together == [weights(ready)] * 2

"""Scoring checkpoints, stopping, and choosing one."""

import json
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import fake_trainers
import numpy as np
import pytest
import soundfile
from signals import VCPREP, said, save

import vcprep
from vcprep.audio import wav
from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset
from vcprep.errors import UsageError
from vcprep.exports.inventory import Inventory
from vcprep.exports.pieces import validation_clips
from vcprep.models.hub import find_encoder
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.trainers import evaluate, measures
from vcprep.trainers.base import TrainOptions
from vcprep.trainers.builtin import Builtin
from vcprep.trainers.builtin_evaluator import BuiltinEvaluator
from vcprep.trainers.external_evaluator import ExternalEvaluator
from vcprep.trainers.scores import Entry, Record, Scores, read_scores, verdict
from vcprep.voice.model.archive import read_metadata
from vcprep.voice.training.state import State


def record(*totals, every=1000, **more):
    entries = [Entry(every * n, scores=total and Scores(*[total] * 4)) for n, total in enumerate(totals, 1)]
    return Record(entries=entries, **more)


@pytest.mark.parametrize(
    ("scored", "chosen", "stops"),
    [
        (record(0.5, 0.6, 0.7, 0.8), 4000, False),
        (record(0.5, 0.7, 0.6, 0.6), 2000, False),  # two lower ones may be chance
        (record(0.5, 0.7, 0.6, 0.6, 0.6), 2000, True),
        (record(0.5, 0.7, 0.701, 0.702, 0.701), 4000, True),  # gains too small to hear
        (record(0.5, 0.7, 0.6, 0.6, 0.6, every=10), 20, False),
        (record(0.5, 0.7, 0.6, 0.6, 0.6, data_since_step=3000), 2000, False),
        (record(0.5, 0.7, None), 3000, False),
        (record(0.7, 0.5, None), 1000, False),
        (record(0.5, 0.7, picked=1000), 1000, False),
    ],
)
def test_the_choice_and_the_stop_follow_the_scores(scored, chosen, stops):
    assert (scored.chosen.step, scored.has_stopped_improving) == (chosen, stops)
    assert f"Step {chosen:,}" in verdict(scored) and ("stopped improving" in verdict(scored)) == stops


def test_each_measure_falls_with_its_own_fault(tiny_whisper, tmp_path):
    person = save(tmp_path / "person.wav", wav.resample(measures._stranger(), 16000, 44100), 44100)
    scorer = measures.Scorer([person], [person], find_encoder(Context(), str(tiny_whisper)), has_speaker_model=False)

    def scores(spoil):
        def convert(recording, *_):
            yield spoil(wav.resample(recording.mono.read(0, recording.frames), 16000, 44100)).astype(np.float32)

        return scorer.score(SimpleNamespace(pitch_range=None, convert=convert))[0]

    perfect, silent = scores(lambda audio: audio), scores(np.zeros_like)
    assert perfect.total > 0.9 and silent.total < 0.4  # the test's random encoder hears positions even in silence
    muffled = scores(lambda audio: np.convolve(audio, np.hanning(40), "same"))
    assert muffled.likeness < 0.5 and muffled.quality < 0.8 and muffled.pitch > 0.9
    backwards = scores(lambda audio: audio[::-1])
    assert backwards.words < 0.6 and backwards.pitch < 0.4 and backwards.likeness > 0.8


@pytest.fixture(scope="module")
def _compared(_prepared, tmp_path_factory):
    folder = shutil.copytree(_prepared, tmp_path_factory.mktemp("compared") / "out")
    for steps in (1, 40):
        vcprep.train(folder, max_steps=steps)
    vcprep.compare(folder)
    return folder


@pytest.fixture
def out(_compared, tmp_path):
    return shutil.copytree(_compared, tmp_path / "out")


def used(out):
    return read_metadata(out / "runs/builtin/model.safetensors").step


def test_compare_scores_every_checkpoint_and_plays_each(out):
    shown = json.loads(subprocess.run([*VCPREP, "compare", out, "--json"], capture_output=True, check=True).stdout)
    early, late = shown["checkpoints"]
    assert [(each["step"], each["chosen"]) for each in (early, late)] == [(1, False), (40, True)]
    assert early["score"] < late["score"] and read_metadata(Path(early["path"])).step == 1
    for each in (early, late):
        assert soundfile.info(each["sample"]).duration == pytest.approx(
            soundfile.info(shown["original"]).duration, 0.01
        )
        assert f'src="compare/step-{each["step"]}.wav"' in Path(shown["page"]).read_text("utf-8")


def test_a_users_choice_is_used_and_outlives_training_until_it_is_undone(out):
    assert "as you chose; step 40 scores highest" in str(vcprep.compare(out, choose=1))
    assert used(out) == files.read_json(out / "runs/builtin/summary.json")["model_step"] == 1
    assert "as you chose" in str(vcprep.train(out, max_steps=41)) and used(out) == 1
    for wrong, message in ((7, "Choose from: 1, 40, 41"), ("last", "or best")):
        with pytest.raises(UsageError, match=message):
            vcprep.compare(out, choose=wrong)
    vcprep.compare(out, choose="best")
    assert used(out) >= 40


def test_a_damaged_checkpoint_is_named_and_never_used(out):
    path = out / "runs/builtin/models/step-40.safetensors"
    path.write_bytes(path.read_bytes()[:-4] + b"flip")
    assert "step 40 could not be scored" in said(vcprep.compare, out)
    assert used(out) == 1


@pytest.mark.heavy
def test_a_run_from_before_there_were_scores_is_compared_and_loses_no_model(out):
    run = out / "runs/builtin"
    model = (run / "model.safetensors").read_bytes()
    shutil.rmtree(run / "models")
    (run / "scores.json").unlink()
    assert [each.step for each in vcprep.compare(out, choose=1).checkpoints if each.score] == [1, 40]
    assert (used(out), (run / "models/step-40.safetensors").read_bytes()) == (1, model)


def test_scores_stop_a_run_and_scoring_changes_no_weight(ready, _compared, monkeypatch):
    score, totals = measures.Scorer.score, iter([0.5, 0.7, 0.6, 0.6, 0.6])
    first = []

    def scripted(scorer, converter):
        first.append(first[0] if first else score(scorer, converter)[1])
        return Scores(*[next(totals)] * 4), first[0]

    for due in ("validation_is_due", "model_is_due"):
        monkeypatch.setattr(State, due, property(lambda state: state.step % 8 == 0))
    monkeypatch.setattr("vcprep.trainers.scores._PATIENCE_STEPS", 1)
    monkeypatch.setattr(measures.Scorer, "score", scripted)
    monkeypatch.setattr(evaluate, "TIME_SHARE", 1e9)
    result = vcprep.train(ready, max_steps=99)
    assert (result.stopped, result.steps, used(ready)) == ("it had stopped improving", 40, 16)
    scored, unscored = ((each / "runs/builtin/models/step-40.safetensors").read_bytes() for each in (ready, _compared))
    assert scored == unscored


@pytest.mark.parametrize("cost_s", [3, 40])
def test_scoring_takes_at_most_its_share_and_leaves_time_for_the_last_checkpoint(out, monkeypatch, cost_s):
    clock = SimpleNamespace(now=0.0, scoring=0.0)

    def score(scorer, converter):
        clock.now, clock.scoring = clock.now + cost_s, clock.scoring + cost_s
        return Scores(1, 1, 1, 1), np.zeros(9)

    monkeypatch.setattr(evaluate, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(measures.Scorer, "score", score)
    monkeypatch.setattr(BuiltinEvaluator, "load", lambda self, path: None)
    monkeypatch.setattr(BuiltinEvaluator, "keep", lambda self: None)
    evaluator = Builtin(Context(), Dataset(out), TrainOptions()).evaluator()
    evaluator.begin_training(40)
    for step in range(41, 91):
        clock.now += cost_s * 2
        evaluator.add(step, b"", 1 / step)
        evaluator.poll(is_last=step == 90)
    assert 0.03 < clock.scoring / clock.now <= 0.05
    assert evaluator.record.entries[-1].scores


@pytest.mark.heavy
def test_another_trainers_checkpoints_are_scored_and_the_best_outlives_its_pruning(train, dataset, home):
    train("applio 3.6.4", save_every=1)
    held_out = {clip.id for clip in validation_clips(kept_clips(Dataset(dataset)))}
    exported = {row.clip for row in Inventory(home / "logs/me").rows}
    assert held_out and held_out == {clip.id for clip in kept_clips(Dataset(dataset))} - exported
    for epoch, octaves in ((1, 0), (2, 1)):  # the later one sings an octave off
        (home / f"logs/me/me_{epoch}e_0s.pth").unlink()
        fake_trainers.save_model("applio", home / f"logs/me/me_{epoch}e_{epoch}0s.pth", octaves)
    good, bad = vcprep.compare(dataset).checkpoints
    assert (good.step, good.chosen, bad.chosen) == (10, True, False) and good.pitch > 0.8 > 0.2 > bad.pitch
    weights = Path(good.path).read_bytes()
    Path(good.path).unlink()
    good, bad = vcprep.compare(dataset).checkpoints
    assert good.chosen and Path(good.path).read_bytes() == weights


def test_another_trainer_is_stopped_at_a_save_and_its_best_is_used(train, dataset, monkeypatch):
    def score(scorer, step):
        return Scores(*[1 / step] * 4), np.zeros(9)

    monkeypatch.setattr(measures.Scorer, "score", score)
    monkeypatch.setattr(ExternalEvaluator, "load", lambda self, path: int(path.stem[5:]))
    monkeypatch.setattr("vcprep.trainers.external_evaluator._RAM_BYTES", 0)
    monkeypatch.setattr("vcprep.trainers.scores._PATIENCE_STEPS", 1)
    monkeypatch.setattr("vcprep.trainers.supervisor._SETTLE_S", 0)
    monkeypatch.setattr(evaluate, "TIME_SHARE", 1e9)
    result = train("ddsp-svc", "steady", epochs=None, save_every=1)
    record = read_scores(dataset / "runs/ddsp-svc")
    assert (result.stopped, Path(result.model).name) == (
        "it had stopped improving",
        f"model_{record.scored[0].step}.pt",
    )
    assert [path.stem for path in dataset.glob("runs/ddsp-svc/models/*")] == [f"step-{record.scored[0].step}"]
    assert "stopped improving already" in train("ddsp-svc", epochs=None, save_every=1).stopped

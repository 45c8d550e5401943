"""The built-in trainer, and each way in which it must survive."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
import soxr
import torch
from dispatch import emulate_graphs
from machines import CPU_BUILD, GTX_1080, T4, machine
from scenes import band, says
from signals import RATE, VCPREP, contents, encode, manifest, phrase, said, save, set_config, talk, tone
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import vcprep
from vcprep import VcprepError
from vcprep.runtime import files
from vcprep.trainers import evaluate
from vcprep.voice.model.archive import read_metadata
from vcprep.voice.model.network import Network
from vcprep.voice.training import loop
from vcprep.voice.training.checkpoints import checkpoint_paths, load_checkpoint
from vcprep.voice.training.state import State
from vcprep.voice.training.step import StepMode
from vcprep.voice.training.watch import bottlenecks
from vcprep.voice.vocoder import analysis


@pytest.fixture(scope="module")
def unbroken(_prepared, tmp_path_factory):
    """The weights after six steps that nothing disturbed."""
    folder = shutil.copytree(_prepared, tmp_path_factory.mktemp("unbroken") / "out")
    vcprep.train(folder, max_steps=6)
    return weights(folder)


@pytest.fixture(scope="module")
def trained(_prepared, tmp_path_factory):
    folder = shutil.copytree(_prepared, tmp_path_factory.mktemp("trained") / "out")
    vcprep.train(folder, max_steps=110, batch_size=4)
    return folder


def checkpoints(dataset):
    return checkpoint_paths(dataset / "runs/builtin")


def weights(dataset):
    return {name: array.tobytes() for name, array in load_checkpoint(checkpoints(dataset)[0])[1].items()}


def summary(dataset):
    return files.read_json(dataset / "runs/builtin/summary.json")


def sabotage(monkeypatch, spoil):
    """`spoil(loss, items)` sees every training pass."""
    forward = Network.forward
    monkeypatch.setattr(
        Network,
        "forward",
        lambda self, *batch: spoil(forward(self, *batch), len(batch[0])) if self.training else forward(self, *batch),
    )


def test_training_learns_and_leaves_a_model_samples_and_curves(trained):
    curves = EventAccumulator(str(trained / "runs/builtin/logs")).Reload()
    losses = [event.value for event in curves.Scalars("loss/train")]
    assert losses[-1] < 0.75 * losses[0]
    assert [event.step for event in curves.Scalars("loss/validation")] == [100]
    for sample in summary(trained)["samples"]:
        assert vcprep.measure_loudness(*soundfile.read(trained / "runs/builtin" / sample)) == pytest.approx(-23, abs=6)
    assert sample in (trained / "report.html").read_text("utf-8")


def test_a_resumed_run_ends_with_the_same_weights_though_it_streams_from_disk(ready, unbroken):
    vcprep.train(ready, max_steps=3)
    result = vcprep.train(ready, max_steps=6, num_workers=1)
    assert (result.resumed_from, result.steps, summary(ready)["data_on_device"]) == (3, 6, False)
    assert weights(ready) == unbroken


def test_checkpoints_are_pruned_and_a_damaged_one_falls_back(ready, unbroken, monkeypatch, capsys):
    monkeypatch.setattr(loop, "SAVE_EVERY_S", 0)
    vcprep.train(ready, max_steps=5)
    assert [path.stem for path in checkpoints(ready)] == ["step-5", "step-4", "step-3"]
    newest, second = checkpoints(ready)[:2]
    newest.write_bytes(newest.read_bytes()[:5000])
    second.write_bytes(second.read_bytes()[:-4] + b"flip")
    assert vcprep.train(ready, max_steps=6).resumed_from == 3
    assert "step-5.safetensors is damaged" in capsys.readouterr().err
    assert weights(ready) == unbroken


def test_a_full_disk_loses_nothing_saved(ready, monkeypatch):
    vcprep.train(ready, max_steps=2)
    saved, fsync = contents(ready, "runs/builtin/checkpoints/*", "runs/builtin/model*"), os.fsync

    def full(descriptor):
        if os.fstat(descriptor).st_size > 10**6:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(vcprep.VcprepError, match="disk is full"):
        vcprep.train(ready, max_steps=4)
    assert contents(ready, "runs/builtin/checkpoints/*", "runs/builtin/model*") == saved


def test_out_of_memory_lowers_the_batch_accumulates_and_is_remembered(ready, monkeypatch):
    sizes = []

    def small_card(loss, items):
        if items > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        sizes.append(items)
        return loss

    sabotage(monkeypatch, small_card)
    vcprep.train(ready, max_steps=2, batch_size=8)
    vcprep.train(ready, max_steps=3, batch_size=8)
    assert sizes == [2] * 12
    assert (summary(ready)["batch_size"], summary(ready)["effective_batch"]) == (2, 8)
    assert [event["event"] for event in summary(ready)["events"]] == ["out-of-memory"] * 2


def test_a_loss_that_overflows_in_half_precision_falls_back_to_fp32(ready, monkeypatch):
    set_config(ready, precision="bf16", batch_size=1)
    monkeypatch.setattr("vcprep.voice.training.learner._BAD_STEPS_BEFORE_FP32", 2)  # most CPUs only emulate bf16
    sabotage(monkeypatch, lambda loss, items: loss * torch.inf if torch.is_autocast_enabled("cpu") else loss)
    vcprep.train(ready, max_steps=4)
    assert (summary(ready)["precision"], summary(ready)["skipped_steps"]) == ("fp32", 2)
    assert all(np.isfinite(array).all() for array in load_checkpoint(checkpoints(ready)[0])[1].values())


def test_a_loss_that_stays_nan_stops_and_poisons_nothing(ready, monkeypatch):
    vcprep.train(ready, max_steps=2)
    before = weights(ready)
    sabotage(monkeypatch, lambda loss, items: loss * torch.nan)
    with pytest.raises(VcprepError, match="not been a number"):
        vcprep.train(ready, max_steps=99)
    assert weights(ready) == before


def test_only_a_lack_of_progress_ends_an_open_run_and_more_can_still_be_asked_for(ready, monkeypatch):
    for due in ("validation_is_due", "model_is_due"):
        monkeypatch.setattr(State, due, property(lambda state: state.step % 4 == 0))
    monkeypatch.setattr(loop.Run, "_validator", property(lambda run: Mock(loss=lambda: 1 + abs(run.state.step - 8))))
    monkeypatch.setattr(evaluate, "TIME_SHARE", 0)
    vcprep.train(ready, max_steps=1)
    config = files.read_json(ready / "config.json")
    config["train"]["max_steps"] = config["tuned"]["max_steps"] = 1
    files.write_json(ready / "config.json", config)
    state, arrays = load_checkpoint(checkpoints(ready)[0])
    object.__setattr__(state.schedule, "patience_steps", 12)
    loop.save_checkpoint(ready / "runs/builtin", state, arrays, "encoder")
    result = vcprep.train(ready)
    assert (result.stopped, result.steps, summary(ready)["model_step"]) == ("it had stopped improving", 20, 8)
    assert read_metadata(Path(result.model)).step == 8
    assert vcprep.train(ready).steps == 20
    assert vcprep.train(ready, max_minutes=0.001).steps > 20
    set_config(ready, max_steps=2)
    assert "there already" in vcprep.train(ready).stopped


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_and_sigterm_save_first(ready, number):
    process = subprocess.Popen([*VCPREP, "train", ready, "--max-steps", "99999"], stderr=subprocess.PIPE, text=True)
    while not any(ready.glob("runs/builtin/logs/*")):
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(number)
    assert "Saved at step" in process.communicate(timeout=60)[1]
    assert checkpoints(ready)[0].stem == f"step-{summary(ready)['steps']}"


def test_a_run_goes_on_between_the_cpus_way_and_a_cards(ready, monkeypatch):
    vcprep.train(ready, max_steps=3)
    with monkeypatch.context() as patch:
        emulate_graphs(patch)
        patch.setattr(loop, "STEPS_AHEAD", 4)
        patch.setattr(StepMode, "best_for", lambda device: StepMode(fused=True, graphs=True))
        assert (vcprep.train(ready, max_steps=10).steps, summary(ready)["cuda_graph"]) == (10, True)
    assert vcprep.train(ready, max_steps=12).resumed_from == 10
    arrays = load_checkpoint(checkpoints(ready)[0])[1]
    assert {float(array) for name, array in arrays.items() if name.endswith(".step")} == {12}


def test_max_minutes_ends_the_run_and_from_scratch_keeps_the_old_one(ready):
    assert vcprep.train(ready, max_minutes=0.005).stopped == "the time was up"
    old = weights(ready)
    assert vcprep.train(ready, max_steps=1, from_scratch=True).resumed_from is None
    assert {
        name: a.tobytes() for name, a in load_checkpoint(checkpoint_paths(ready / "runs/builtin-old-1")[0])[1].items()
    } == old


@pytest.mark.skipif("WINECONFIGDIR" in os.environ, reason="torch's all-reduce aborts under Wine")
@pytest.mark.heavy
def test_two_processes_agree_write_once_and_resume_under_torchrun(ready, tmp_path, monkeypatch):
    (spaced := tmp_path / "temporary files").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(spaced))
    set_config(ready, processes=2)
    vcprep.train(ready, max_steps=3)  # the run itself fails if the processes' weights differ
    assert (summary(ready)["effective_batch"], len(list(ready.glob("runs/builtin/logs/*")))) == (4, 1)
    launcher = [
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
    ]
    command = [
        sys.executable,
        "-m",
        *launcher,
        "--local-addr",
        "127.0.0.1",
        "-m",
        "vcprep",
        "train",
        ready,
        "--max-steps",
        "5",
        "--json",
    ]
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, env=os.environ | loopback)
    assert done.returncode == 0, done.stderr
    assert (json.loads(done.stdout)["resumed_from"], summary(ready)["steps"], summary(ready)["processes"]) == (3, 5, 2)


def test_train_stops_at_a_gpu_that_another_torch_would_use(ready, monkeypatch):
    monkeypatch.setattr(
        "vcprep.pipeline.training.probe_machine", lambda *arguments: machine(GTX_1080, torch=CPU_BUILD, cpus=1)
    )
    monkeypatch.setattr(
        "vcprep.tuning.tuner.cached_trials", lambda *arguments, **options: lambda settings, budget: None
    )
    with pytest.raises(VcprepError, match=r"(?s)cu126.*--device cpu"):
        vcprep.train(ready, max_steps=1)
    assert vcprep.train(ready, max_steps=1, device="cpu").steps == 1


def test_a_config_from_another_machine_is_tuned_again(ready, tmp_path):
    files.write_json(tmp_path / "rented.json", machine(T4).as_json())
    assert vcprep.tune(ready, machine=tmp_path / "rented.json", preset="colab").train["device"] == "cuda"
    vcprep.train(ready, dry_run=True, device="cpu")
    assert files.read_json(ready / "config.json")["preset"] == "cpu"


def test_too_little_audio_is_refused(tmp_path):
    with pytest.raises(VcprepError, match="too little to train on"):
        vcprep.run(save(tmp_path / "a.wav", phrase(5)), tmp_path / "out")


@pytest.mark.parametrize(
    ("seconds", "swapped", "vram_free", "expected"),
    [
        ({}, 0, 2**32, []),
        ({"data": 90}, 0, None, ["data"]),
        ({"data": 90}, 2**32, None, ["swapping"]),
        ({"save": 90}, 0, 10, ["save", "vram-spill"]),
    ],
)
def test_bottlenecks_are_named(seconds, swapped, vram_free, expected):
    assert list(bottlenecks({"data": 1, "compute": 100, "save": 1} | seconds, swapped, 2**30, vram_free)) == expected


def converted(model, source, tmp_path, **options):
    vcprep.convert(model, source, tmp_path / "converted.wav", **{"speaker": "ann", "sample_rate": 44100} | options)
    return soundfile.read(tmp_path / "converted.wav")[0]


def test_each_speaker_gets_their_pitch_and_timbre_from_the_model_file_alone(trained, tmp_path):
    model, centroids = shutil.copy(trained / "runs/builtin/model.safetensors", tmp_path / "voice.safetensors"), []
    source = encode(tmp_path / "in.mp3", talk(6, seed=9, hz=160)[0], RATE, "mp3", "libmp3lame")
    for speaker, hz in (("ann", 220), ("bob", 110)):
        audio = converted(model, source, tmp_path, speaker=speaker)
        f0_hz = vcprep.track_pitch(audio, 44100)[1]
        assert np.median(f0_hz[f0_hz > 0]) == pytest.approx(hz, rel=0.07)
        power = np.abs(np.fft.rfft(converted(model, source, tmp_path, speaker=speaker, transpose=0))) ** 2
        centroids.append(np.average(np.arange(len(power)), weights=power))
    assert centroids[0] > 1.1 * centroids[1]  # Ann has the shorter throat
    with pytest.raises(VcprepError, match="ann, bob"):
        converted(model, source, tmp_path, speaker=None)


@pytest.mark.parametrize(("transpose", "semitones"), [(None, 12), (-3, -3)])
def test_a_long_song_keeps_its_melody_length_and_silence_with_no_seams(trained, tmp_path, transpose, semitones):
    notes = np.repeat(np.tile([110, 131, 147, 123], 3), int(1.7 * RATE))
    song = np.concatenate([tone(notes, len(notes) / RATE, harmonics=12), np.zeros(2 * RATE)])
    audio = converted(trained, save(tmp_path / "song.wav", song), tmp_path, transpose=transpose)
    assert len(audio) == round(len(song) * 44100 / RATE)
    assert np.abs(audio[-int(1.7 * 44100) :]).max() < 1e-4
    times_s, f0_hz = vcprep.track_pitch(audio[: 20 * 44100], 44100)
    cents = 1200 * np.log2(np.maximum(f0_hz, 1) / notes[(times_s * RATE).astype(int)]) - 100 * semitones
    assert np.mean(np.abs(cents) < 50) > 0.93
    level_db = analysis.levels_db(audio.astype(np.float32), 44100, 2000)
    assert all(np.ptp(level_db[seam - 10 : seam + 10]) < 9 for seam in (800, 1600))


def test_a_folder_is_converted_past_a_bad_file_and_nothing_is_overwritten(trained, tmp_path):
    save(tmp_path / "in/a.wav", phrase(1))
    save(tmp_path / "in/a.flac", phrase(1), format="FLAC")
    (tmp_path / "in/bad.mp3").write_bytes(b"?" * 99)
    result = vcprep.convert(trained, tmp_path / "in", tmp_path / "done", speaker="bob")
    assert (sorted(contents(tmp_path / "done", "*")), len(result.problems)) == (["a.flac", "a.wav"], 1)
    with pytest.raises(VcprepError, match="overwrite"):
        vcprep.convert(trained, tmp_path / "in/a.wav", tmp_path / "in/a.wav", speaker="bob")


def test_a_folder_gets_one_shift_in_whole_octaves_if_it_holds_a_song_and_a_shout_stays_one(trained, tmp_path):
    for hz, gain in ((110, 0.2), (150, 6)):
        save(tmp_path / f"in/{hz}.wav", np.clip(gain * phrase(3, hz=hz), -0.99, 0.99))
    result = vcprep.convert(trained, tmp_path / "in", tmp_path / "done", speaker="ann")
    (shift,) = {row.semitones for row in result.files}
    assert 7 < shift < 11.5
    for hz in (110, 150):
        before, after = (soundfile.read(tmp_path / folder / f"{hz}.wav") for folder in ("in", "done"))
        assert vcprep.measure_loudness(*after) == pytest.approx(vcprep.measure_loudness(*before), abs=1.5)
        f0s_hz = [vcprep.track_pitch(*each)[1] for each in (before, after)]
        assert 12 * np.diff([np.log2(np.median(f0[f0 > 0])) for f0 in f0s_hz])[0] == pytest.approx(shift, abs=0.5)
    save(tmp_path / "in/song.wav", tone(np.repeat([131, 147], RATE), 2, harmonics=12))
    result = vcprep.convert(trained, tmp_path / "in", tmp_path / "done", speaker="ann")
    assert [(row.semitones, row.sung) for row in result.files] == [(12, False), (12, False), (12, True)]


def test_convert_says_when_a_song_lies_outside_the_range_that_was_trained_on(trained, tmp_path):
    song = save(tmp_path / "song.wav", tone(np.repeat([104, 117], RATE), 2, harmonics=12))
    convert = partial(said, vcprep.convert, trained, song, output=tmp_path / "out.wav", speaker="ann")
    assert "outside" not in convert()
    assert "--transpose 12;" in convert(transpose=24)


def test_convert_warns_of_music_and_with_separate_keeps_the_band(trained, models, demucs, tmp_path):
    song, speech = (
        save(tmp_path / "song.wav", says("host", 0, 4) + band(4)),
        save(tmp_path / "a.wav", says("host", 0, 4)),
    )
    convert = partial(said, vcprep.convert, trained, output=tmp_path / "out.wav", speaker="ann")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VCPREP_MODELS", os.environ["VCPREP_TEST_MODELS"])
        assert "music" not in convert(speech)
        assert "Add --separate" in convert(song)
    demucs()
    assert "for research only" in convert(song, separate=True)
    heard = soxr.resample(*soundfile.read(tmp_path / "out.wav"), RATE)
    assert len(heard) == 4 * RATE
    assert np.corrcoef(heard, band(4))[0, 1] > 0.3


def test_a_head_start_needs_few_features_and_ends_alike_wherever_it_is_broken_off(dataset, tiny_whisper, tmp_path):
    def arrays(root, kind):
        return len(list(root.glob(f"features/{kind}*/*/*.npy")))

    train = partial(vcprep.train, encoder=tiny_whisper, preset="cpu", voice="all", batch_size=1)
    whole = shutil.copytree(dataset, tmp_path / "whole")
    assert "step-200.wav while the rest" in said(train, whole, max_steps=203)
    assert (summary(whole)["steps"], summary(whole)["resumed_from"]) == (203, None)
    train(dataset, max_steps=50)
    assert arrays(dataset, "content") < arrays(whole, "content") == len(manifest(whole))
    assert arrays(dataset, "disguise") == 1  # of the held-out clip
    assert train(dataset, max_steps=203).resumed_from == 50
    assert weights(dataset) == weights(whole)


def test_with_memory_to_spare_only_tune_times_the_steps(dataset, tiny_whisper, tmp_path, monkeypatch):
    monkeypatch.setenv("VCPREP_CACHE", str(tmp_path / "cache"))  # a sweep that is remembered would be used
    vcprep.train(dataset, encoder=tiny_whisper, preset="cpu", voice="all", dry_run=True)
    assert "steps_per_second" not in files.read_json(dataset / "config.json")["prediction"]
    assert vcprep.tune(dataset).prediction["steps_per_second"] > 0

"""Nothing is lost, and nothing is done twice."""

import errno
import json
import os
import signal
import subprocess
import time
from contextlib import closing
from functools import partial

import numpy as np
import psutil
import pyloudnorm
import pytest
import soundfile
import windows_console
from signals import VCPREP, cli, contents, encode, manifest, rows, save, spans, talk

import vcprep
from vcprep import VcprepError
from vcprep.dataset import locks
from vcprep.runtime import files
from vcprep.runtime.parallel.executor import WorkerDiedError
from vcprep.runtime.parallel.local import ProcessExecutor
from vcprep.runtime.parallel.workers import jobs_that_fit

posix = pytest.mark.skipif(os.name != "posix", reason="uses POSIX limits")


@pytest.fixture
def raw(tmp_path):
    for seed in range(3):
        save(tmp_path / f"raw/take{seed}.wav", talk(22, seed=seed)[0])
    return tmp_path / "raw"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="module")
def long_raw(tmp_path_factory):
    """Files long enough to be shared among workers, and the undisturbed result of one job."""
    raw = tmp_path_factory.mktemp("long") / "raw"
    audio = np.tile(talk(50)[0], 9) + np.random.default_rng(0).normal(0, 1e-4, 450 * 16000)
    save(raw / "a.wav", audio)
    save(raw / "b.flac", audio[::-1], format="FLAC")
    encode(raw / "c.mp3", audio[: 40 * 16000], 16000, "mp3", "libmp3lame")
    vcprep.slice(raw, raw.with_name("out"), jobs=1)
    return raw, contents(raw.with_name("out"))


def written_at(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("clips/**/*.wav")}


def test_clips_are_as_the_manifest_says(raw, out):
    result = vcprep.slice(raw, out)
    for row in manifest(out):
        audio, rate = soundfile.read(out / row["path"])
        assert (rate, audio.ndim, soundfile.info(out / row["path"]).subtype) == (44100, 1, "PCM_16")
        assert len(audio) / rate == pytest.approx(row["end"] - row["start"], abs=1e-3) == row["duration"] <= 10
        assert pyloudnorm.Meter(rate).integrated_loudness(audio) == pytest.approx(-23, abs=0.2)
        assert max(abs(audio[0]), abs(audio[-1])) < 1e-3
    assert result.seconds_kept + result.seconds_silence == pytest.approx(result.seconds_in, abs=0.02) == 66


@pytest.mark.parametrize(("mode", "distinct_gains"), [("recording", 1), ("off", 1), ("clip", 2)])
def test_normalize_modes(tmp_path, out, mode, distinct_gains):
    audio = talk(10)[0]
    vcprep.slice(save(tmp_path / "a.wav", np.concatenate([audio, np.zeros(48000), audio / 2])), out, normalize=mode)
    gains = {row["gain_db"] for row in manifest(out)}
    assert len(gains) == distinct_gains
    joined = np.concatenate([soundfile.read(out / row["path"])[0] for row in manifest(out)])
    assert gains == {0} if mode == "off" else vcprep.measure_loudness(joined, 44100) == pytest.approx(-23, abs=0.3)


def test_any_number_of_jobs_gives_the_same_bytes(long_raw, out):
    vcprep.slice(long_raw[0], out, jobs=3)
    assert contents(out) == long_raw[1]
    assert np.ptp(spans(out), axis=1).max() <= 10 + 1e-6


def test_only_what_changed_is_done_again(raw, out):
    vcprep.slice(raw, out)
    vcprep.features(out, only="pitch")
    before = written_at(out)
    assert vcprep.slice(raw, out).sliced_now == 0
    save(raw / "take0.wav", talk(12, seed=7)[0])
    save(raw / "new.wav", talk(6, seed=8)[0])
    assert vcprep.slice(raw, out).sliced_now == 2
    assert all(written_at(out)[path] == time_ns for path, time_ns in before.items() if "take0" not in path.name)
    assert vcprep.features(out, only="pitch").pitch_computed == sum(
        row["source"] in ("take0.wav", "new.wav") for row in manifest(out)
    )
    vcprep.slice(raw, fresh := out.with_name("fresh"))
    vcprep.features(fresh, only="pitch")
    assert contents(out, "clips/**/*", "*.jsonl", "features/**/*") == contents(
        fresh, "clips/**/*", "*.jsonl", "features/**/*"
    )


def test_settings_are_kept_until_changed_and_a_new_name_keeps_the_features(raw, out):
    vcprep.slice(raw, out, max_seconds=5)
    vcprep.features(out, only="pitch")
    (mine := out / "clips/voice/my own.wav").write_bytes(b"keep")
    vcprep.slice(raw, out, speaker="Zoë")
    assert {row["speaker"] for row in manifest(out)} == {"Zoë"}
    assert max(row["duration"] for row in manifest(out)) <= 5
    assert vcprep.features(out, only="pitch").pitch_computed == 0
    assert set(written_at(out)) == {mine, *(out / row["path"] for row in manifest(out))}


@pytest.mark.parametrize("mishap", ["mistyped", "empty folder", "other folder"])
def test_a_wrong_raw_is_refused_while_the_right_one_is_there(raw, out, mishap):
    vcprep.slice(raw, out)
    before, wrong = contents(out), raw.with_name("holiday")
    if mishap == "empty folder":
        wrong.mkdir()
    elif mishap == "other folder":
        save(wrong / "take0.wav", talk(5)[0])
    with pytest.raises(VcprepError, match=r"does not exist|wrong folder"):
        vcprep.slice(wrong, out)
    assert contents(out) == before


def start_and_wait_for_clips(raw, out, *options):
    start = windows_console.start if os.name == "nt" else partial(subprocess.Popen, start_new_session=True)
    process = start([*VCPREP, "slice", raw, out, *options], stderr=subprocess.PIPE)
    began = time.time_ns()
    while not any(path.stat().st_mtime_ns > began for path in out.glob("clips/*/*/*.wav")):
        assert process.poll() is None
        time.sleep(0.005)
    return process, psutil.Process(process.pid).children()


@pytest.mark.parametrize("how", ["kill the parent", "ctrl-c"])
def test_an_interrupted_run_is_finished_by_the_next(long_raw, out, how):
    process, workers = start_and_wait_for_clips(long_raw[0], out)
    if how == "kill the parent":
        process.kill()
    elif os.name == "nt":
        windows_console.send(process, windows_console.CTRL_C)
    else:
        os.killpg(process.pid, signal.SIGINT)
    errors = process.communicate(timeout=30)[1]  # returns when the workers, which share the pipe, have ended too
    assert workers
    assert process.returncode != 0
    assert b"Traceback" not in errors
    vcprep.slice(long_raw[0], out)
    assert contents(out) == long_raw[1]


def test_going_back_to_old_settings_after_a_kill_leaves_no_clip_of_the_new(long_raw, out):
    vcprep.slice(long_raw[0], out)
    process, _ = start_and_wait_for_clips(long_raw[0], out, "--lufs", "-30")
    process.kill()
    process.communicate()
    vcprep.slice(long_raw[0], out, lufs=-23)
    assert contents(out) == long_raw[1]


@posix
def test_a_full_disk_stops_clearly_and_loses_nothing(long_raw, out):
    import resource

    done = cli("slice", long_raw[0], out, preexec_fn=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (500_000,) * 2))
    assert (done.returncode, "disk is full" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
    vcprep.slice(long_raw[0], out)
    assert contents(out) == long_raw[1]


def test_too_little_space_is_noticed_beforehand(raw, out, monkeypatch):
    monkeypatch.setattr(files, "free_bytes", lambda folder: 10**6)
    with pytest.raises(VcprepError, match="Free some space"):
        vcprep.slice(raw, out)
    assert not written_at(out)


def test_a_second_vcprep_is_refused(raw, out):
    vcprep.slice(raw, out)
    with locks.working(out):
        assert "Another vcprep" in cli("slice", raw, out).stderr


def test_a_held_rename_is_retried(tmp_path, monkeypatch):
    real, refusals = os.replace, [PermissionError(errno.EACCES, "held")] * 2

    def held(*paths):
        if refusals:
            raise refusals.pop()
        real(*paths)

    monkeypatch.setattr(os, "replace", held)
    files.write_text(tmp_path / "a.txt", "safe")
    assert contents(tmp_path, "*") == {"a.txt": b"safe"}


def test_a_crashing_task_takes_no_other_with_it():
    with closing(ProcessExecutor(2)) as executor:
        crash, *others = [
            executor.submit(task) for task in (partial(os._exit, 9), *(partial(pow, n, 2) for n in range(5)))
        ]
        assert isinstance(crash.exception(30), WorkerDiedError)
        assert [future.result(30) for future in others] == [0, 1, 4, 9, 16]


def test_jobs_respect_free_memory():
    assert [jobs_that_fit(64, 100, free) for free in (10, 1000, 10**6)] == [1, 8, 64]


def test_a_few_deleted_clips_count_as_excluded_and_can_be_rebuilt(raw, out, capsys):
    vcprep.slice(raw, out)
    whole = contents(out, "clips/**/*", "manifest.jsonl")
    (out / manifest(out)[0]["path"]).unlink()
    vcprep.slice(raw, out)
    assert "1 clip deleted by hand" in capsys.readouterr().err
    assert [row["kept"] for row in manifest(out)][:2] == [False, True]
    vcprep.slice(raw, out, rebuild_missing=True)
    assert contents(out, "clips/**/*", "manifest.jsonl") == whole


def test_many_missing_clips_stop_the_command_and_offer_both_ways(raw, out):
    vcprep.slice(raw, out)
    for row in manifest(out)[2:]:
        (out / row["path"]).unlink()
    with pytest.raises(VcprepError, match=r"(?s)--rebuild-missing.*--missing"):
        vcprep.features(out, only="pitch")
    assert vcprep.exclude(out, missing=True).clips_kept == vcprep.features(out, only="pitch").clips == 2


def test_a_dataset_from_a_later_release_is_refused(dataset):
    stored = json.loads((dataset / "dataset.json").read_text("utf-8"))
    files.write_json(dataset / "dataset.json", stored | {"vcprep_format": 99})
    with pytest.raises(VcprepError, match="Update vcprep"):
        vcprep.report(dataset)


def test_strict_fails_on_a_bad_file_after_doing_the_rest(raw, out):
    (raw / "bad.mp3").write_bytes(b"?" * 999)
    assert cli("slice", raw, out, "--strict").returncode == 1
    assert [row["status"] for row in rows(out / "sources.jsonl")] == ["failed", "ok", "ok", "ok"]
    assert cli("slice", raw, out).returncode == 0

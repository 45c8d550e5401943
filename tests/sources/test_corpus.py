"""Statistics in place, and a cluster."""

import csv
import os
import re
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from signals import contents, phrase, save, talk, tone

import vcprep
from vcprep import VcprepError
from vcprep.runtime.context import Context
from vcprep.runtime.parallel import cluster
from vcprep.runtime.parallel.workers import Workers


def test_stats_measures_in_place_and_keeps_text_as_text(tmp_path):
    save(tmp_path / "raw/=1+1.wav", tone(200, 2, harmonics=4))
    save(tmp_path / "raw/glide.wav", tone(np.geomspace(200, 400, 48000), 3, harmonics=4))
    (tmp_path / "raw/bad.wav").write_bytes(b"nothing")
    result = vcprep.stats(tmp_path / "raw", output=tmp_path / "stats.csv")
    steady, bad, glide = csv.DictReader((tmp_path / "stats.csv").read_text("utf-8-sig").splitlines())
    assert (steady["source"], float(steady["duration"]), bad["status"], result.failed) == ("'=1+1.wav", 2, "failed", 1)
    assert float(steady["pitch_mean_hz"]) == pytest.approx(200, abs=2)
    assert float(steady["lufs"]) == pytest.approx(vcprep.measure_loudness(tone(200, 2, harmonics=4), 16000), abs=0.05)
    assert float(glide["pitch_spread_semitones"]) == pytest.approx(12 / 12**0.5, abs=0.15)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["raw", "stats.csv"]


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """A real scheduler and two workers on the loopback address: (its address, the workers)."""
    if "WINECONFIGDIR" in os.environ:
        pytest.skip("Dask's scheduler does not start under Wine")
    folder = tmp_path_factory.mktemp("dask")
    program, common = (
        [sys.executable, "-m", "dask"],
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    scheduler = subprocess.Popen(
        [*program, "scheduler", *common, "--port", "0", "--scheduler-file", folder / "at"], stderr=subprocess.DEVNULL
    )
    options = ["--scheduler-file", folder / "at", "--nthreads", "1", "--no-nanny", "--local-directory", folder]
    workers = [subprocess.Popen([*program, "worker", *common, *options], stderr=subprocess.DEVNULL) for _ in range(2)]
    try:
        import distributed

        with distributed.Client(scheduler_file=str(folder / "at"), timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield re.search(r"tcp://127\.0\.0\.1:\d+", (folder / "at").read_text("utf-8"))[0], workers
    finally:
        for process in (*workers, scheduler):
            process.kill()
            process.wait()


def test_a_worker_that_cannot_see_the_files_is_named(dask, tmp_path):
    with (
        pytest.raises(VcprepError, match="cannot see"),
        Context(workers=Workers(cluster=dask[0])).pool(worker_bytes=1, shared=[tmp_path / "unmounted"]),
    ):
        pass


def test_a_cluster_gives_the_same_bytes_though_a_worker_is_killed(dask, tmp_path, tiny_whisper):
    for seed in range(30):
        save(tmp_path / f"raw/{seed}.wav", phrase(2, seed=seed))
    save(tmp_path / "raw/long.flac", np.tile(talk(20)[0], 20), format="FLAC")

    def kill_one_midway():
        while not any((tmp_path / "far").glob("clips/*/*/*.wav")):
            time.sleep(0.005)
        dask[1][0].kill()

    threading.Thread(target=kill_one_midway, daemon=True).start()
    for name, where in (("near", {}), ("far", {"cluster": dask[0]})):
        vcprep.slice(tmp_path / "raw", tmp_path / name, **where)
        vcprep.features(tmp_path / name, encoder=tiny_whisper, **where)
    assert dask[1][0].poll() is not None
    near, far = (contents(tmp_path / name, "clips/**/*", "features/**/*", "*.jsonl") for name in ("near", "far"))
    assert near == far


def test_an_unreachable_scheduler_is_a_clear_error(dask, tmp_path, monkeypatch):
    import socket

    monkeypatch.setattr(cluster, "_CONNECT_S", 1)
    with socket.socket() as ours:  # bound, so that nothing else has the port, but not listening
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(VcprepError, match="No Dask scheduler answers"):
            vcprep.slice(
                save(tmp_path / "a.wav", phrase(2)), tmp_path / "out", cluster=f"127.0.0.1:{ours.getsockname()[1]}"
            )

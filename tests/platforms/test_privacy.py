"""Nothing leaves the computer."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
import soundfile
from isolated import run_isolated
from signals import manifest, save

import vcprep
from vcprep.runtime import files
from vcprep.runtime.machine.releases import numbers

WHOLE_RUN = """
import subprocess, sys, vcprep
flags = "--voice main --clean --encoder some/encoder --preset cpu --batch-size 1 --max-steps 1 --jobs 1".split()
subprocess.run([sys.executable, "-m", "vcprep", "run", "talk.wav", "out", *flags], check=True)
vcprep.convert("out", "short.wav", "converted.wav")
vcprep.slice("short.wav", "short", jobs=1)
vcprep.transcribe("short", model="base", language="en", jobs=1)
vcprep.export("short", "list", to="audiofolder")
"""
# FFmpeg's own code connects, in a child process, to a listener that never answers.
NATIVE_CHILD = """
import socket, subprocess, sys
with socket.create_server(("127.0.0.1", 0)) as listener:
    address = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
    child = subprocess.Popen([sys.executable, "-c", "import av, sys; av.open(sys.argv[1])", address])
    listener.settimeout(60)
    listener.accept()[0].close()
    child.wait()
"""
# The scheduler and the worker start without vcprep, as on another machine.
ON_A_CLUSTER = """
import distributed
with distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
    import functools, numpy
    from vcprep.models.swiftf0 import track
    from vcprep.runtime.parallel.cluster import ClusterExecutor
    executor = ClusterExecutor(cluster.scheduler_address, [], print)
    assert len(executor.submit(functools.partial(track, numpy.zeros(2560))).result()) == 10
    executor.close()
"""


def device_ids(home):
    return list(home.rglob("deviceid"))


def test_a_whole_run_with_its_models_at_hand_opens_no_connection(models, whisper, tiny_whisper, tmp_path):
    audio, rate = soundfile.read(Path(vcprep.__file__).with_name("demo.opus"))
    save(tmp_path / "talk.wav", audio[: 17 * rate], rate), save(tmp_path / "short.wav", audio[: 3 * rate], rate)
    # Both are asked for by their names on the hub, and lie in its cache.
    encoder, recogniser = tmp_path / ".cache/huggingface/hub/models--some--encoder", whisper.folder.parents[1]
    shutil.copytree(tiny_whisper, encoder / "snapshots/0")
    files.write_text(encoder / "refs/main", "0")
    encoder.with_name(recogniser.name).symlink_to(recogniser)
    assert run_isolated(WHOLE_RUN, tmp_path, VCPREP_MODELS=os.environ["VCPREP_MODELS"]) == {}
    assert device_ids(tmp_path) == []
    assert manifest(tmp_path / "short")[0]["text"] and (tmp_path / "converted.wav").exists()


def test_that_check_sees_a_connection_by_native_code_in_a_child(tmp_path):
    assert run_isolated(NATIVE_CHILD, tmp_path) == {"TcpActiveOpens": 1}


@pytest.mark.skipif(numbers(version("onnxruntime")) < (1, 29), reason="this onnxruntime has no telemetry")
@pytest.mark.parametrize(
    ("code", "stored"),
    [
        ("import onnxruntime", 1),
        ("import numpy, vcprep; vcprep.track_pitch(numpy.zeros(16000, 'f4'), 16000)", 0),
        (ON_A_CLUSTER, 0),
    ],
    ids=["without vcprep", "api", "dask"],
)
def test_onnxruntime_stores_a_device_id_only_without_vcprep(tmp_path, code, stored):
    run_isolated(code, tmp_path, ORT_DISABLE_TELEMETRY="0")
    assert len(device_ids(tmp_path)) == stored


def test_a_launched_trainer_is_told_too(tmp_path):
    trainer = "import os; print('told', os.environ['ORT_DISABLE_TELEMETRY'], os.environ['HF_HUB_DISABLE_TELEMETRY'])"
    code = (
        "import pathlib, sys; from vcprep.runtime.context import Context; from vcprep.trainers.launch import launch; "
        "launch(Context(), [sys.executable, '-c', sys.argv[1]], pathlib.Path(), pathlib.Path('log'))"
    )
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    subprocess.run([sys.executable, "-c", code, trainer], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "log").read_text("utf-8").endswith("told 1 1\n")

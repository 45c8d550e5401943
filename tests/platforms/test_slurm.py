"""The scripts of docs/scale.md on a real Slurm, which slurm.sh starts."""

import json
import os
import re
import subprocess
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import psutil
import pytest
from signals import contents, save, talk

import vcprep
from vcprep.runtime.parallel.workers import Workers
from vcprep.voice.training.checkpoints import checkpoint_paths, load_checkpoint

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif("VCPREP_TEST_SLURM" not in os.environ, reason="run by `make test-slurm`"),
]

PAGE = Path(__file__).parents[2] / "docs/scale.md"
# Without a host, Dask listens on every interface and looks for its address by routing to a public one.
ON_LOOPBACK = {
    "scheduler_options": {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"},
    "worker_extra_args": ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
}


def from_page(language, changes):
    (script,) = re.findall(rf"```{language}\n(.*?)```", PAGE.read_text("utf-8").split("\n## Slurm\n")[1], re.DOTALL)
    for old, new in changes.items():
        assert old in script
        script = script.replace(old, new)
    return script


def slurm(*command, script=None):
    return subprocess.run(command, input=script, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout.strip()


def until(condition):
    deadline = time.monotonic() + 400
    while not (result := condition()):
        assert time.monotonic() < deadline, slurm("scontrol", "show", "job")
        time.sleep(0.5)
    return result


@pytest.fixture(autouse=True)
def _empty_queue(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    slurm("scancel", "--partition=test")
    until(lambda: not slurm("squeue", "--noheader"))
    for log in sorted(tmp_path.glob("slurm-*.out")):
        print(log.name, log.read_text("utf-8"), sep="\n")


def test_slurm_listens_on_loopback_alone():
    settings = Path(os.environ["SLURM_CONF"]).read_text("utf-8")
    ports = set(map(int, re.findall(r"Port=(\d+)", settings)))
    daemons = [int(Path(name).read_text("utf-8")) for name in re.findall(r"PidFile=(.*)", settings)]
    found = {each.laddr for pid in daemons for each in psutil.Process(pid).net_connections() if not each.raddr}
    assert found == {("127.0.0.1", port) for port in ports}


@pytest.mark.parametrize(
    ("asked", "cores", "ram_gb"),
    [(["--cpus-per-task=1", "--mem=2G"], 1, 2), (["--ntasks=2", "--mem-per-cpu=1536M"], 2, 3)],
)
def test_the_doctor_sees_the_cores_and_memory_of_its_job(asked, cores, ram_gb):
    job = slurm("sbatch", "--parsable", *asked, "--wrap=vcprep doctor --save-machine found.json")
    until(lambda: not slurm("squeue", "--noheader", "--jobs", job))
    machine = json.loads(Path("found.json").read_text("utf-8"))
    assert (machine["cpus"], machine["ram_gb"]) == (cores, ram_gb)
    assert 0 < machine["ram_free_gb"] < ram_gb


def preparing(tmp_path, encoder):
    for seed in range(6):
        save(tmp_path / f"raw/{seed}.flac", talk(8, seed=seed)[0], format="FLAC")
    rows = [f"raw/{seed}.flac,{'ann' if seed % 2 else 'bob'}" for seed in range(6)]
    Path("corpus.csv").write_text("\n".join(["path,speaker", *rows]), "utf-8")
    changes = {"cores=32, processes=32": "cores=2, processes=2", "96GB": "6GB"}
    changes["SLURMCluster("] = f"SLURMCluster(**{ON_LOOPBACK}, "
    return from_page("python", changes | {"/shared/out": str(tmp_path / "far"), "/shared/whisper-base": str(encoder)})


def test_preparing_through_slurm_gives_the_bytes_of_a_local_run(tmp_path, tiny_whisper):
    Path("prepare.py").write_text(preparing(tmp_path, tiny_whisper), "utf-8")
    subprocess.run(["python", "prepare.py"], check=True, timeout=400)
    assert "Registered to" in "".join(log.read_text("utf-8") for log in tmp_path.glob("slurm-*.out"))
    assert not slurm("squeue", "--noheader", "--states=PENDING,RUNNING")  # three of the four never got a node
    vcprep.slice("corpus.csv", "near")
    vcprep.features("near", encoder=tiny_whisper)
    near, far = (contents(tmp_path / name, "clips/**/*", "features/**/*", "*.jsonl") for name in ("near", "far"))
    assert sum(name.endswith(".npy") for name in near) == 2 * sum(name.endswith(".wav") for name in near) >= 12
    assert near == far


def test_when_every_job_has_ended_it_says_so_and_goes_on_with_the_next(capsys):
    from dask_jobqueue import SLURMCluster

    with SLURMCluster(cores=1, memory="1GB", n_workers=1, **ON_LOOPBACK) as cluster:
        cluster.wait_for_workers(1, timeout=120)
        with closing(Workers(cluster=cluster.scheduler_address).start(1, (), print)) as executor:
            slurm("scancel", "--partition=test")
            until(lambda: executor.jobs and "Every worker has left" in capsys.readouterr().out)
            where = executor.submit(partial(os.getenv, "SLURM_JOB_ID"))
            job = slurm("sbatch", "--parsable", script=cluster.job_script())
            assert where.result(timeout=120) == job


class Training:
    """A job of the page's train.sh."""

    def __init__(self, dataset, *, max_steps=200000, warned=True):
        changes = {"=8 --mem=32G --gpus=1": "=1 --mem=5G", "/shared/out": str(dataset), "200000": str(max_steps)}
        script = from_page("bash", changes | ({} if warned else {"--signal=B:USR1@300": ""}))
        self.run = dataset / "runs/builtin"
        self._curves = set(self.run.glob("logs/*"))
        self.id = slurm("sbatch", "--parsable", script=script)

    def __getitem__(self, field):
        return re.search(rf"\b{field}=(\S+)", slurm("scontrol", "show", "job", self.id))[1]

    def update(self, setting):
        slurm("scontrol", "update", f"JobId={self.id}", setting)

    def wait_for_steps(self):
        """Each run opens a file of curves once it is under way."""
        until(lambda: set(self.run.glob("logs/*")) - self._curves or self["JobState"] not in ("PENDING", "RUNNING"))
        assert self["JobState"] == "RUNNING"
        self._curves = set(self.run.glob("logs/*"))

    def wait_for_end(self):
        until(lambda: self["JobState"] not in ("RUNNING", "COMPLETING"))
        return self["JobState"]

    def saved(self):
        """(why it stopped, the step that it began from, the step of its checkpoint)."""
        summary = json.loads((self.run / "summary.json").read_text("utf-8"))
        assert load_checkpoint(checkpoint_paths(self.run)[0])[0].step == summary["steps"]
        return summary["stopped"], summary["resumed_from"], summary["steps"]


@pytest.fixture
def encoded(dataset, tiny_whisper):
    vcprep.features(dataset, encoder=tiny_whisper, jobs=1)
    return dataset


def test_each_warning_saves_and_requeues_and_cancelling_only_saves(encoded):
    job, step = Training(encoded), None
    for restarts in ("1", "2"):
        job.wait_for_steps()
        job.update("TimeLimit=5")  # the limit is now as near as the script wants to be warned of
        assert (job.wait_for_end(), job["Restarts"]) == ("PENDING", restarts)
        job.update("TimeLimit=240")
        assert job.saved()[:2] == ("it was interrupted", step)
        step = job.saved()[2]
    job.wait_for_steps()
    slurm("scancel", job.id)
    assert job.wait_for_end() == "CANCELLED"
    assert job.saved()[:2] == ("it was interrupted", step)
    assert Path(f"slurm-{job.id}.out").read_text("utf-8").count("Saved at step") == 3


def test_the_limit_itself_saves_a_checkpoint_from_which_the_next_job_finishes(encoded):
    first = Training(encoded, warned=False)
    first.wait_for_steps()
    first.update("EndTime=now+2")
    assert first.wait_for_end() == "TIMEOUT"
    stopped, _, step = first.saved()
    assert stopped == "it was interrupted"
    second = Training(encoded, max_steps=step + 2)
    until(lambda: second["JobState"] != "PENDING")
    assert (second.wait_for_end(), second["Restarts"]) == ("COMPLETED", "0")
    assert second.saved() == ("it reached its last step", step, step + 2)

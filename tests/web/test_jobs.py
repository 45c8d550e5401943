"""Jobs belong to the server: they stop when told, and only then."""

import psutil
import pytest
from serving import has_ended, serve, wait_for
from signals import manifest

import vcprep
from vcprep.voice.training.checkpoints import checkpoint_paths, load_checkpoint
from vcprep.web.decisions import DecisionQueue

LONG = {"action": "train", "max_steps": 10**6}


def are_gone(processes):
    def is_gone(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, processes))


def saved_step(dataset):
    return load_checkpoint(checkpoint_paths(dataset / "runs/builtin")[0])[0].step


def test_training_survives_a_terminal_beside_it_and_goes_on_after_stop_and_after_the_server_is_killed(ready):
    with serve(ready) as server:
        before = set(server.descendants())
        server.ask(f"{server.project}/jobs", LONG)
        server.job_when(lambda job: len(job["losses"]) > 1)
        assert len(server.ask(f"{server.project}/jobs", LONG)) == 1  # as after a double click
        vcprep.exclude(ready, [manifest(ready)[0]["id"]])
        assert server.ask(server.project)["contents"]["verdict"]["clips"] == len(manifest(ready)) - 1

        family = set(server.descendants()) - before
        server.stop()
        assert server.job_when(has_ended)["state"] == "stopped" and family and are_gone(family)
        stopped_at = saved_step(ready)

        server.ask(f"{server.project}/jobs", LONG)
        assert server.job_when(lambda job: len(job["losses"]) > 1)["losses"][0][0] > stopped_at
        family = set(server.descendants()) - before
        for process in (*before, server.process):
            process.kill()
        wait_for(lambda: are_gone(family), 30)
    with serve(ready) as server:
        killed_at = saved_step(ready)
        assert killed_at > stopped_at
        server.ask(f"{server.project}/jobs", {"action": "train", "max_steps": killed_at + 2})
        assert server.job_when(has_ended)["results"][0]["value"]["resumed_from"] == killed_at


@pytest.mark.parametrize(("how", "said"), [("suspend", "stopped"), ("kill", "failed")])
def test_a_job_that_hangs_or_dies_leaves_no_process(server, how, said):
    before = set(server.descendants())
    server.ask(f"{server.project}/jobs", LONG)
    family = wait_for(lambda: set(server.descendants()) - before)
    for process in family:
        getattr(process, how)()
    if how == "suspend":
        server.stop()
    job = server.job_when(has_ended)
    assert job["state"] == said and are_gone(family)
    assert ("start it again" in job.get("error", "")) == (how == "kill")


def test_decisions_that_wait_go_in_together_and_an_undone_one_not_at_all(dataset):
    first, second, third = (row["id"] for row in manifest(dataset)[:3])
    queue = DecisionQueue(dataset)
    for ids, action in (([first], "exclude"), ([second, third], "exclude"), ([second], "undo")):
        queue.add(ids, action)
    queue.store()
    assert [row["id"] for row in manifest(dataset) if not row["kept"]] == [first, third]
    assert second not in (dataset / "decisions.jsonl").read_text("utf-8")

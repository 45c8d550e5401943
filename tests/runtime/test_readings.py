"""Readings of swap traffic and of the card."""

import mmap

import pytest
import torch

from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.machine import cards, paging, readings
from vcprep.voice.training import watch

LISTING = """GPU 0: NVIDIA A100 (UUID: GPU-aaaa-1111)
GPU 1: NVIDIA A100 (UUID: GPU-bbbb-2222)
  MIG 1g.5gb      Device  0: (UUID: MIG-cccc-3333)
"""
SECOND_SLICE = "  MIG 1g.5gb      Device  1: (UUID: MIG-dddd-4444)\n"


@pytest.mark.parametrize(
    ("cgroup", "folder", "limit", "stat"),
    [
        ("0::/job/step", "job", "memory.max", "workingset_refault_anon 7\npgmajfault 3"),
        (
            "4:memory:/job/step",
            "memory/job",
            "memory.limit_in_bytes",
            "pgmajfault 0\ntotal_workingset_refault_anon 7\ntotal_pgmajfault 3",
        ),
    ],
)
def test_a_capped_job_counts_its_own_traffic_and_not_the_hosts(tmp_path, cgroup, folder, limit, stat):
    files.write_text(tmp_path / "proc/vmstat", "pswpin 1000\npswpout 5\noom_kill 2")
    files.write_text(tmp_path / "proc/self/cgroup", cgroup)
    files.write_text(tmp_path / "sys/fs/cgroup" / folder / "memory.stat", stat)
    files.write_text(tmp_path / "sys/fs/cgroup" / folder / limit, str(2**62))
    assert (paging.paged_bytes(tmp_path), paging.kills_for_memory(tmp_path)) == ({"pswpin": 1000 * mmap.PAGESIZE}, 2)
    files.write_text(tmp_path / "sys/fs/cgroup" / folder / limit, str(2**28))
    assert list(paging.paged_bytes(tmp_path).values()) == [7 * mmap.PAGESIZE, 3 * mmap.PAGESIZE]


def test_macos_counts_swap_and_not_files():
    text = "Mach Virtual Memory Statistics: (page size of 16384 bytes)\nPageins:   900.\nSwapins:   10.\nSwapouts:  4."
    assert paging.parse_vm_stat(text) == {"swapins": 163840}


def test_a_reading_holds_the_traffic_since_the_one_before(monkeypatch):
    totals = iter([{"a": 900, "b": 10}, {"a": 905, "b": 40}, {"a": 905, "b": 40}, {}])
    monkeypatch.setattr(readings, "paged_bytes", lambda: next(totals))
    sampler = readings.Sampler()
    assert [sampler.read().swapped_bytes for _ in range(3)] == [30, 0, None]


@pytest.mark.parametrize(
    ("answer", "expected"), [("87, 512\n", (0.87, 2**29)), ("[N/A], 1\n", (None, 2**20)), ("", (None, None))]
)
def test_the_card_that_is_read_is_the_one_that_torch_uses(monkeypatch, answer, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3, 2")
    monkeypatch.setattr(cards, "nvidia_smi", lambda *words: answer if "--id=2" in words else "1, 1")
    assert cards.load_and_free_bytes(1) == expected


@pytest.mark.parametrize(
    ("listing", "uuid", "number"),
    [
        (LISTING, "GPU-aaaa-1111", 0),
        (LISTING, "GPU-bbbb", 1),
        (LISTING, "MIG-cccc-3333", 1),
        (LISTING + SECOND_SLICE, "MIG-dddd-4444", None),
        (LISTING, "GPU-ffff", None),
    ],
)
def test_the_number_of_a_card_named_by_uuid(monkeypatch, listing, uuid, number):
    monkeypatch.setattr(cards, "nvidia_smi", lambda *words: listing)
    assert cards.number_of(uuid) == number


@pytest.mark.parametrize(("traffic", "said"), [([1, 0, 1, 0], []), ([0, 1, 1, 1], ["swapping"])])
def test_the_built_in_trainer_minds_lasting_traffic_and_not_a_burst(monkeypatch, traffic, said):
    taken = (readings.Reading(20, gigabytes * 2**30, 2**28) for gigabytes in traffic)
    monkeypatch.setattr(readings.Sampler, "read", lambda self: next(taken))
    monkeypatch.setattr(watch, "_POLL_EVERY_S", 1e-12)
    watching = watch.Monitor(Context(), torch.device("cpu"))
    for _ in traffic:
        watching._polled_at -= 1
        watching.poll()
    assert list(watching.warnings) == said

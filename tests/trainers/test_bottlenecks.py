"""Finding an external trainer's bottleneck from its readings."""

import pytest

from vcprep.exports.schedule import Schedule
from vcprep.runtime.machine.readings import Reading
from vcprep.trainers.bottlenecks import Sample, find_bottleneck, seconds_per_step

GB = 2**30
HEALTHY = {"swapped_bytes": 0, "ram_free_bytes": 8 * GB, "card_load": 0.9, "vram_free_bytes": GB}
SWAPPING = {"swapped_bytes": GB // 4, "ram_free_bytes": GB // 4, "card_load": 0.05}
PAUSED = SWAPPING | {"vram_free_bytes": 0}  # as bad as a start, a validation or a save can look


def run(*phases):
    """Each phase is (seconds, steps between two readings, how it differs from a healthy one)."""
    samples, step = [], 0
    for seconds, steps, changes in phases:
        for _ in range(seconds // 5):
            step += steps
            samples.append(Sample(int(step), Reading(5, **HEALTHY | changes)))
    return samples


def ever_found(samples, can_spill=True):
    found = (find_bottleneck(samples[:end], can_spill=can_spill) for end in range(len(samples) + 1))
    return {name for name, _ in filter(None, found)}


@pytest.mark.parametrize(
    ("phases", "expected"),
    [
        ([(240, 0, PAUSED), (300, 10, {})], set()),
        ([(30, 0, {}), *[(60, 10, {}), (120, 0, PAUSED)] * 4], set()),
        ([(30, 0, {}), (10, 10, {}), (200, 0, PAUSED), (60, 10, {})], set()),
        ([(300, 10, {"swapped_bytes": GB})], set()),  # another program, with RAM to spare
        ([(300, 10, {"ram_free_bytes": 0})], set()),  # full, but nothing moves
        ([(300, 10, dict.fromkeys(("swapped_bytes", "card_load", "vram_free_bytes")))], set()),
        ([(300, 10, {}), (600, 0.25, SWAPPING)], {"swapping"}),
        ([(320, 0, SWAPPING)], {"swapping"}),
        ([(300, 10, {"vram_free_bytes": GB // 10})], {"vram-spill"}),
        ([(300, 10, {"card_load": 0.2})], {"card-waiting"}),
        ([(300, 10, {}), (300, 2, {})], {"slowed"}),
        ([(300, 10, {}), (300, 5, {})], set()),
    ],
)
def test_only_lasting_trouble_is_named_and_by_its_cause(phases, expected):
    assert ever_found(run(*phases)) == expected


def test_a_full_card_is_no_trouble_where_it_cannot_spill():
    assert not ever_found(run((300, 10, {"vram_free_bytes": 0})), can_spill=False)


def test_the_figures_leave_out_the_start():
    samples = run((100, 0, {}), (200, 0.25, SWAPPING))
    assert seconds_per_step(samples) == 20
    assert find_bottleneck(samples, can_spill=False) == (
        "swapping",
        "RAM is full (0.2 GB free), and 51 MB a second go through swap, at 20 s a step.",
    )


@pytest.mark.parametrize(
    ("step", "saved", "now"), [(20, 0, True), (90, 0, False), (100, 0, False), (101, 100, True), (390, 300, False)]
)
def test_a_restart_waits_for_a_save_that_is_near(step, saved, now):
    assert Schedule(steps_per_epoch=10, steps=400, save_steps=100).should_restart_at(step, saved) == now

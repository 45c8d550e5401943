import numpy as np
import pytest

from vcprep.runtime.pace import Pace


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize(("workers", "task_s"), [(1, 0.05), (2, 1), (8, 3), (1, 180)])
def test_every_time_left_that_is_shown_is_near_the_truth(seed, workers, task_s):
    random, tasks = np.random.default_rng(seed), max(16, int(25 / task_s))
    loading_s = random.uniform(8, 11, (workers, 1))
    ends_s = np.sort((loading_s + np.cumsum(random.uniform(0.9, 1.1, (workers, tasks)) * task_s, axis=1)).flatten())
    pace, shown = Pace(), []
    for done, now_s in enumerate(ends_s, 1):
        pace.add(now_s, done)
        if (left_s := pace.seconds_left(len(ends_s))) is not None:
            shown.append(done / len(ends_s))
            assert left_s == pytest.approx(ends_s[-1] - now_s, rel=0.35, abs=4)
    assert shown[0] < 0.5


def test_no_time_left_while_the_speed_is_still_changing():
    pace = Pace()
    for second in range(12):
        pace.add(second, 2**second)
        assert pace.seconds_left(10**6) is None

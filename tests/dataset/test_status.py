"""`status`, before any training."""

import subprocess
import sys

from signals import contents, save, talk

import vcprep
from vcprep.runtime.shell import shown


def test_it_sees_new_recordings_and_changes_nothing(raw, out):
    assert vcprep.status(out).next_command.split()[1] == "train"
    save(raw / "ann/new.wav", talk(5)[0])
    before, status = contents(out, "**/*"), vcprep.status(out)
    assert (status.steps[0].state, status.next_command) == ("stale", shown(["vcprep", "slice", raw.resolve(), out]))
    assert status.bytes == sum(map(len, before.values()))
    assert contents(out, "**/*") == before


def test_it_loads_nothing_heavy(out):
    code = "import sys, vcprep; vcprep.status(sys.argv[1]); print({'torch', 'scipy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code, out], text=True).strip() == "set()"

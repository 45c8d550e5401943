"""Commands, mends, renames, edits, deletions and kills in any order: no foreign byte is lost, and no decision lapses.

Between any two steps the cache may vanish, and so may recordings, whose sound must then stay in the dataset.
"""

import itertools
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import mortal
import numpy as np
import pytest
import soundfile
from signals import holds, manifest, save, talk, trim, zero

import vcprep

SECONDS = 14


class World:
    def __init__(self, folder, seed):
        self.random, self.folder = random.Random(seed), folder
        self.raw, self.out = folder / "raw", folder / "out"
        self.recordings = [save(self.raw / f"ann/{n}.wav", talk(SECONDS, seed=n)[0]) for n in range(3)]
        self.foreign, self.names, self.decided = [], itertools.count(3), 0
        self.splits = []  # (recording, time)
        self.excluded = np.zeros((3, SECONDS * 100), bool)  # each recording, in steps of 10 ms
        self.sounds = [path.read_bytes() for path in self.recordings]
        self.spoken = np.zeros((3, SECONDS * 100), bool)  # what must be in some clip
        for number in range(3):
            for start_s, end_s in talk(SECONDS, seed=number)[1]:
                self.spoken[number, round(100 * start_s) + 5 : round(100 * end_s) - 5] = True
        vcprep.slice(self.raw, self.out, sample_rate=16000, jobs=1)

    def source(self, number):
        return self.recordings[number].relative_to(self.raw).as_posix()

    def number(self, row):
        return [self.source(n) for n in range(3)].index(row["source"])

    def any_clip(self):
        return self.random.choice([row for row in manifest(self.out) if (self.out / row["path"]).exists()])

    def mark(self, number, start_s, end_s, excluded):
        self.excluded[number, round(100 * start_s) : round(100 * end_s)] = excluded
        self.decided += 1

    def is_there(self, number):
        return (path := self.recordings[number]).exists() and path.stat().st_size == len(self.sounds[number])

    def vanish(self):
        if self.random.random() < 0.5:
            shutil.rmtree(self.folder / "cache", ignore_errors=True)
        if (luck := self.random.random()) < 0.05:
            shutil.rmtree(self.raw, ignore_errors=True)
        elif luck < 0.3 and (path := self.random.choice(self.recordings)).exists():
            path.unlink() if luck < 0.2 else path.write_bytes(self.random.choice([b"", b"no sound" * 99]))

    def slice(self, **options):
        self.vanish()
        vcprep.slice(self.raw, self.out, jobs=1, rebuild_missing=True, **options)

    def do_other_settings(self):
        choice = self.random.choice
        self.slice(max_seconds=choice([3, 5, 10]), lufs=choice([-23, -20]), sample_rate=choice([16000, 16000, 8000]))

    def do_bring_back(self):
        (path := self.recordings[number := self.random.randrange(3)]).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.sounds[number])
        self.slice()

    def do_rename(self):
        if not self.is_there(number := self.random.randrange(3)):
            return
        (target := self.raw / self.random.choice(["ann", "bob"]) / f"{next(self.names)}.wav").parent.mkdir(
            exist_ok=True
        )
        self.recordings[number] = self.recordings[number].rename(target)
        vcprep.slice(self.raw, self.out, jobs=1)

    def do_exclude_clip(self):
        vcprep.exclude(self.out, [(row := self.any_clip())["id"]])
        self.mark(self.number(row), row["start"], row["end"], True)

    def do_decide_span(self):
        number, start, excluded = (
            self.random.randrange(3),
            self.random.randrange(SECONDS - 3),
            self.random.random() < 0.7,
        )
        (vcprep.exclude if excluded else vcprep.include)(self.out, [self.source(number)], start=start, end=start + 2)
        self.mark(number, start, start + 2, excluded)

    def mend(self, row=None, **options):
        """Return the clip and the result, or None twice if it was refused, which must change nothing."""
        vcprep.exclude(self.out, missing=True)  # any command first takes in what the user did to the files
        row, before = row or self.any_clip(), self.state()
        try:
            return row, vcprep.mend(self.out, row["id"], **options)
        except vcprep.VcprepError:
            assert self.state() == before
            return None, None

    def state(self):
        return [(row["source"], row["start"], row["end"], row["kept"]) for row in manifest(self.out)]

    def do_trim_or_cut_out(self):
        options, (start_s, end_s) = self.random.choice([({"start": 0.5}, (0, 0.5)), ({"cut": (0.6, 1.2)}, (0.6, 1.2))])
        if row := self.mend(**options)[0]:
            self.mark(self.number(row), row["start"] + start_s, row["start"] + end_s, True)

    def do_split(self):
        if row := self.mend(split=1)[0]:
            self.splits.append((self.number(row), row["start"] + 1))
            self.decided += 1

    def do_join(self):
        """Two whole clips seldom fit into one, so the last second of one is split off, and joined with the next."""
        vcprep.exclude(self.out, missing=True)
        pairs = [(a, b) for a, b in itertools.pairwise(manifest(self.out)) if a["source"] == b["source"]]
        row = self.random.choice(pairs)[0]
        if halves := self.mend(row, split=round(row["duration"] - 1, 2))[1]:
            self.splits.append((self.number(row), halves.clips[-1].start))
            self.decided += 1
            row = next(each for each in manifest(self.out) if each["id"] == halves.clips[-1].id)
        row, result = self.mend(row, join=True)
        if row:
            (joined,), number = result.clips, self.number(row)
            assert joined.kept and joined.start <= row["start"] and row["end"] < joined.end
            self.mark(number, joined.start, joined.end, False)
            self.splits = [(n, at) for n, at in self.splits if n != number or not joined.start < at < joined.end]

    def do_mend_and_undo(self):
        vcprep.exclude(self.out, missing=True)
        before, can_rejoin = self.state(), all(map(self.is_there, range(3)))
        if self.mend(**self.random.choice([{"split": 1}, {"end": 1}, *[{"join": True}] * can_rejoin]))[0]:
            vcprep.undo(self.out)
        assert self.state() == before

    def do_edit(self):
        path = self.out / self.any_clip()["path"]
        if soundfile.info(path).duration > 1:
            self.foreign = [data for data in self.foreign if data != path.read_bytes()]
            self.foreign.append(trim(path))

    def do_delete_or_damage(self):
        path = self.out / (row := self.any_clip())["path"]
        if self.is_there(self.number(row)):
            self.foreign = [data for data in self.foreign if data != path.read_bytes()]
            self.random.choice([zero, Path.unlink])(path)
            vcprep.slice(self.raw, self.out, jobs=1, rebuild_missing=True)

    def do_leave_a_file(self):
        folders = [self.out, *(path for path in sorted(self.folder.glob("[od]*/**/")) if "records" not in path.parts)]
        path = self.random.choice(folders) / self.random.choice(["notes.txt", "take.wav", "metadata.jsonl"])
        if not path.exists() or path.read_bytes() not in self.foreign:
            path.write_bytes(data := self.random.randbytes(99))
            self.foreign.append(data)

    def do_export(self):
        if any(row["kept"] for row in manifest(self.out)):
            vcprep.export(self.out, self.folder / "dest", to="audiofolder", jobs=1)

    def do_tidy(self):
        vcprep.tidy(self.out)
        vcprep.status(self.out)

    def do_kill(self):
        words = ["slice", self.raw, self.out, "--jobs", 1, "--max-seconds", self.random.choice([3, 4, 10])]
        if self.random.random() < 0.3:  # it may or may not take effect, so the span is no longer known to be out
            self.mark(number := self.random.randrange(3), 2, 9, False)
            words = ["include", self.out, self.source(number), "--from", 2, "--to", 9]
        command = [sys.executable, mortal.__file__, self.random.randint(1, 30), *words]
        ended = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8", timeout=100)
        assert ended.returncode in (0, 9), ended.stderr
        self.slice()
        assert not list(self.out.rglob("*.vctmp"))

    def check(self):
        assert all(holds(self.folder, data) for data in self.foreign)
        missing = self.spoken.copy()
        for row in manifest(self.out):
            assert (self.out / row["path"]).exists()
            missing[self.number(row), round(100 * row["start"]) : round(100 * row["end"])] = False
            inner = [
                at for n, at in self.splits if n == self.number(row) and row["start"] + 0.4 < at < row["end"] - 0.4
            ]
            assert not inner or row.get("edited_from")
            if row["kept"]:
                assert not self.excluded[
                    self.number(row), round(100 * row["start"]) + 1 : round(100 * row["end"]) - 1
                ].any()
        # Beside an excluded span, what is too short to be a clip is left out.
        assert missing.sum(1).max() <= 40 * self.decided


@pytest.mark.parametrize("seed", range(int(os.environ.get("VCPREP_TEST_SEEDS", 2))))
def test_nothing_is_lost_and_no_decision_lapses(tmp_path, monkeypatch, seed):
    monkeypatch.setenv("VCPREP_CACHE", str(tmp_path / "cache"))
    world = World(tmp_path, seed)
    actions = [name for name in vars(World) if name.startswith("do_")]
    for action in world.random.choices(actions, k=30):
        print(action)  # shown when it fails
        getattr(world, action)()
        world.vanish()
        world.check()

"""What an edit costs in a large dataset against a small one, on the command line and through the page's server.

    edits.py UTTERANCE_DIR SCRATCH

Each clip is a file of half a second. The page's figures end with the server's answer, and leave out the drawing.
"""

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import requests
from common import VCPREP, manifest, recordings, timed
from scale import RATE, write_corpus


def commands(raw, out, ids):
    def added(number):
        shutil.copy(next(raw.glob("speaker0/*.wav")), raw / f"speaker0/new{number}.wav")
        return "slice", raw, out

    works = {"exclude": lambda n: ("exclude", out, ids[n]), "add a file": added}
    works["correct"] = lambda n: ("correct", out, ids[-1 - n], "Hello.")  # last, since it begins a sheet of all clips
    return {name: statistics.median(timed(*VCPREP, *work(n)).seconds for n in range(3)) for name, work in works.items()}


def page(raw, out, ids):
    command = [*VCPREP, "ui", out, "--no-browser", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, encoding="utf-8") as server:
        try:
            base, token = server.stdout.readline().strip().split("/?token=")
            session = requests.Session()
            session.params, session.trust_env = {"token": token}, False
            project = f"{base}/api/projects/{session.get(f'{base}/api/home').json()['opened']}"
            began = time.perf_counter()
            session.get(project).raise_for_status()
            shown = time.perf_counter()
            session.get(f"{project}/status").raise_for_status()
            opened = time.perf_counter()
            for clip in ids[10:30]:
                session.post(f"{project}/decisions", json={"clips": [clip], "action": "exclude"}).raise_for_status()
            while session.get(f"{project}/pulse").json()["is_saving"]:
                time.sleep(0.02)
            return {
                "opening the page": shown - began,
                "until its status has come too": opened - began,
                "twenty exclusions, until stored": time.perf_counter() - opened,
            }
        finally:
            server.terminate()


def measure(front, count, utterances, scratch):
    shutil.rmtree(folder := scratch / "edits", ignore_errors=True)
    write_corpus(raw := folder / "raw", utterances, count)
    timed(*VCPREP, "slice", raw, out := folder / "out", "--sample-rate", RATE)
    return front(raw, out, [row["id"] for row in manifest(out)])


if __name__ == "__main__":
    for front, few, many in ((page, 200, 20_000), (commands, 500, 50_000)):
        small, large = (measure(front, n, recordings(sys.argv[1]), Path(sys.argv[2]).absolute()) for n in (few, many))
        for work, seconds in large.items():
            print(
                f"{work}: {seconds:.2f} s at {many:,} clips, {small[work]:.2f} s at {few}: {seconds / small[work]:.1f}",
                flush=True,
            )

"""A trainer's generator, running in a process of the trainer's own Python."""

import os
import subprocess
import weakref
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from vcprep.errors import VcprepError
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.temporary import scratch_folder
from vcprep.trainers.launch import kill, shortage_in, trainer_environment
from vcprep.trainers.locate import Install
from vcprep.trainers.model_files import Arrays, Generator

# Run as a script, the worker would find its neighbours before the trainer's own modules.
_START = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
_REMEDY = "Check that the model, any index and the trainer's installation are whole"


class Synthesiser:
    """The trainer gets arrays and JSON, and never the model's file. Its process ends when this object is dropped."""

    def __init__(self, context: Context, install: Install, generator: Generator, job: files.JsonObject) -> None:
        """`job` has the other keys that the worker reads. This returns at once, while the generator loads."""
        self._context, self._trainer = context, job["trainer"]
        weakref.finalize(self, (stack := ExitStack()).close)
        self._folder = folder = stack.enter_context(scratch_folder())
        np.savez(folder / "weights.npz", **{str(n): each for n, each in enumerate(generator.weights.values())})  # type: ignore[arg-type]
        files.write_json(folder / "job.json", job | {"config": generator.config, "weights": list(generator.weights)})
        self._reader = stack.enter_context(ThreadPoolExecutor(1))
        with open(folder / "log", "wb") as log:
            self._process = subprocess.Popen(
                [install.python, "-B", "-c", _START, Path(__file__).with_name("worker.py"), folder],
                cwd=install.folder,
                env=trainer_environment({}),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
            )
        stack.enter_context(self._process)
        stack.callback(kill, self._process)

    def wait(self) -> None:
        """Wait until the generator has loaded, or has answered."""
        assert self._process.stdout
        answer = self._reader.submit(self._process.stdout.readline)
        while not wait([answer], 0.1).done:
            self._context.check()
        if not answer.result():
            lines = (self._folder / "log").read_text("utf-8", "replace").strip().splitlines()[-4:]
            remedy = "Close other programs, or add --device cpu" if any(map(shortage_in, lines)) else _REMEDY
            raise VcprepError(
                f"{self._trainer} could not run this model. {remedy}. Its last words:\n  " + "\n  ".join(lines)
            )

    def synthesise(self, features: Arrays) -> np.ndarray:
        """Arrays of (frames, ...) -> (samples,) float32 at the generator's rate."""
        assert self._process.stdin
        np.savez(self._folder / "features.npz", **features)  # type: ignore[arg-type]
        with suppress(OSError):  # if it has died, its log says why
            self._process.stdin.write(os.linesep.encode())
        self.wait()
        if not np.isfinite(audio := np.load(self._folder / "audio.npy")).all():
            raise VcprepError("This model makes no usable sound: its training broke down. Use an earlier checkpoint.")
        return audio

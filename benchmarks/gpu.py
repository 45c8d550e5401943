"""The GPU tests, then the whole chain on the card: how busy it is kept, what the fast step gains, and its VRAM.

gpu.py SCRATCH

It needs no network and no recordings: the bundled one is played at many speeds, through an encoder of the default's
size with random weights. Without a card, it rehearses all of that on the CPU at a small size.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path

import soundfile
import soxr
import torch
import transformers
from common import VCPREP, timed

import vcprep
from vcprep.runtime.files import GB
from vcprep.runtime.machine.cards import load_and_free_bytes
from vcprep.runtime.machine.devices import choose_device
from vcprep.runtime.machine.probe import probe_machine
from vcprep.sizing.cost import Settings
from vcprep.voice.model import sizes
from vcprep.voice.training.step import StepMode

TESTS = Path(__file__).resolve().parent.parent / "tests"
sys.path.insert(0, str(TESTS / "support"))
from steps import FUSED, PLAIN, count_step, learner_on, noise_batches, take_steps  # noqa: E402

DIMENSIONS = 1024  # two layers of whisper-base


def write_inputs(folder, minutes):
    audio, rate = soundfile.read(Path(vcprep.__file__).with_name("demo.opus"), dtype="float32")
    copies = max(1, round(60 * minutes * rate / len(audio)))
    (folder / "raw").mkdir(parents=True)
    for copy in range(copies):  # at another speed it is another sound, and gets features of its own
        speed = 1 + 0.2 * (copy / copies - 0.5)
        soundfile.write(folder / f"raw/{copy}.wav", soxr.resample(audio, rate * speed, 24000), 24000)
    soundfile.write(folder / "input.wav", audio[: 10 * rate], rate)
    config = transformers.WhisperConfig(
        d_model=512, encoder_layers=6, encoder_attention_heads=8, encoder_ffn_dim=2048, decoder_attention_heads=8
    )
    transformers.logging.disable_progress_bar()
    transformers.WhisperModel(config).save_pretrained(folder / "encoder")


def watched(card, begun, *arguments):
    """Run a command. Gives (the card's mean load, the most VRAM taken) from the time that `begun()` is true."""
    samples, ended = [], threading.Event()
    free_before = None if card is None else load_and_free_bytes(card)[1]

    def watch():
        while not ended.wait(0.1):
            if begun():
                samples.append(load_and_free_bytes(card))

    if free_before:
        threading.Thread(target=watch, daemon=True).start()
    print(f"vcprep {arguments[0]}: {timed(*VCPREP, *arguments).seconds:.1f} s", flush=True)
    ended.set()
    if not (loads := [load for load, _ in samples if load is not None]):
        return None, None
    return statistics.fmean(loads), free_before - min(free for _, free in samples if free is not None)


def steps_per_second(folder, settings, mode, seconds):
    """The plain loop asks for every step's loss, and leaves TF32 off."""
    torch.backends.cuda.matmul.allow_tf32 = mode.fused
    shape = {"dimensions": DIMENSIONS, "size": settings.model_size, "micro_batch": settings.batch_size}
    learner = learner_on(settings.device, mode, settings.precision, **shape)
    upcoming = noise_batches(folder, settings.device, dimensions=DIMENSIONS, batch_size=settings.batch_size)
    take_steps(learner, upcoming, 4)
    began, steps = time.perf_counter(), 0
    while time.perf_counter() - began < seconds:
        steps += len(take_steps(learner, upcoming, 50 if mode.graphs else 1))
    return steps / (time.perf_counter() - began)


def share(value):
    return "not measured, since it takes nvidia-smi and a card" if value is None else f"{value:.0%}"


def main(folder):
    began, machine = time.monotonic(), probe_machine()
    device = choose_device(machine)
    print(f"{machine}\n{device.reason}", flush=True)
    environment = os.environ | {"VCPREP_TEST_DEVICE": device.name}
    tests = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-m", "gpu", TESTS / "voice/test_gpu.py"], env=environment
    )

    shutil.rmtree(folder, ignore_errors=True)
    os.environ["VCPREP_CACHE"] = str(folder / "cache")
    card, out = device.gpus[0][0] if device.kind == "cuda" else None, folder / "out"
    write_inputs(folder, min(120, 6 * machine.cpus) if device.gpu else 1)
    watched(None, None, "slice", folder / "raw", out)
    training = ("train", out, "--preset", "laptop" if device.gpu else "cpu")

    def has(pattern):
        return lambda: any(out.glob(pattern))

    plain, _ = watched(card, has("features/content-*"), "features", out, "--encoder", folder / "encoder")
    perturbed, _ = watched(card, has("features/disguise*"), *training, "--dry-run")
    limits = ("--max-minutes", 0.75 if device.gpu else 0.2, "--max-steps", 10**6)
    busy, vram_bytes = watched(card, has("runs/builtin/logs/*"), *training, *limits)
    watched(None, None, "convert", out, folder / "input.wav", "-o", folder / "converted.wav")

    config, summary = (json.loads((out / f).read_text("utf-8")) for f in ("config.json", "runs/builtin/summary.json"))
    settings = Settings(**config["train"])
    best = StepMode.best_for(torch.device(settings.device)) if device.gpu else FUSED
    if card is not None:
        torch.cuda.set_device(card)
    slow, fast = (steps_per_second(folder / "noise", settings, mode, 5) for mode in (PLAIN, best))
    print(f"\nOn {device.gpu.name if device.gpu else 'the CPU, as a rehearsal'}: {config['train']}")
    print(f"Busy in extraction (goal 90%): {share(plain)}; of perturbed copies: {share(perturbed)}")
    print(f"Busy in training (goal 90%): {share(busy)}; {summary['steps']} steps, {summary['seconds']}")
    print(f"CUDA graph: {summary['cuda_graph_failure'] or summary['cuda_graph']}")
    print(f"Steps per second: {fast:.1f}, against {slow:.1f} in the plain loop: {fast / slow:.2f} times (goal 3)")
    for name, mode in (("plain", PLAIN), ("fused", FUSED)):
        counts = count_step(folder / "counted", mode, size=settings.model_size)
        print(f"A {name} step, before any graph: {counts.operators} operators, {counts.waits} waits for the card")
    if vram_bytes:
        seconds = sum(soundfile.info(path).duration for path in out.glob("clips/*/*/*.wav"))
        estimate = sizes.cost(sizes.SIZES[settings.model_size], DIMENSIONS, seconds).vram_bytes(settings)
        for name, predicted in (("from trials", config["prediction"]["peak_gb"] * GB), ("by arithmetic", estimate)):
            error = f"{predicted / vram_bytes - 1:+.0%} (goal: within 15%)"
            print(f"VRAM: {vram_bytes / GB:.2f} GB measured, {predicted / GB:.2f} GB predicted {name}: {error}")
    else:
        print(f"VRAM: {share(None)}. The predicted peak is {config['prediction']['peak_gb']:.2f} GB")
    print(f"In all: {time.monotonic() - began:.0f} s")
    return tests.returncode


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve() / "gpu"))

"""A run's outputs: the model, samples to listen to, and loss curves."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.summary import scalar
from torch import Tensor

from vcprep.audio import wav
from vcprep.errors import VcprepError
from vcprep.models import pitch
from vcprep.runtime import files
from vcprep.runtime.output_folder import OutputFolder
from vcprep.voice.model.network import Network
from vcprep.voice.model.voice import Speaker, Voice
from vcprep.voice.training.batches import whole_clip
from vcprep.voice.training.corpus import Corpus
from vcprep.voice.training.perturbation import perturb
from vcprep.voice.training.plan import TrainingPlan
from vcprep.voice.vocoder.frames import RATE_HZ

_CURVE_POINTS = 100  # as the gaps grow with the run, each tenfold length adds about 230
_BANK_FRAMES = 30_000  # ten minutes, for each speaker
_ALL_BANKS_FRAMES = 150_000


def voice_of(plan: TrainingPlan, network: Network) -> Voice:
    banks = _gather_banks(network, plan.training)
    return Voice(network, banks, plan.state.speakers, plan.encoder, plan.state.encoder_key, plan.state.step)


def write_samples(output: OutputFolder, plan: TrainingPlan, voice: Voice) -> None:
    """Write a held-out clip in a stranger's voice, and turned back: a conversion with no encoder to load."""
    corpus, folder = plan.held_out, plan.run / "samples"
    clip = int(np.argmax(corpus.lengths + corpus.lengths.max() * (corpus.copies > 1)))
    number, digest = min(1, corpus.copies[clip] - 1), corpus.digests[clip].decode()
    content, frames, speaker = whole_clip(corpus, clip, number)
    converted = Speaker(voice, int(speaker)).convert_frames(content[0], frames[0]).cpu().numpy()
    stored = corpus.features.frames.load(digest)
    paths = [folder / "before.wav", folder / f"step-{voice.step}.wav"]
    vocoder = voice.network.vocoder
    source = perturb(vocoder, stored, digest, number) if number else vocoder.synthesise(stored, pitch.RATE_HZ)
    sounds = ((source, pitch.RATE_HZ), (vocoder.synthesise(converted, RATE_HZ), RATE_HZ))
    for path, (sound, rate) in zip(paths, sounds, strict=True):
        with output.writing(path) as file:
            wav.pack_pcm16(file, wav.to_pcm16(sound), rate)


@torch.no_grad()
def _gather_banks(network: Network, corpus: Corpus) -> list[Tensor]:
    """Encode a sample of each speaker's clips into the (frames, width) bank that conversion searches by kNN."""
    device, banks = network.content_std.device, []
    wanted = min(_BANK_FRAMES, _ALL_BANKS_FRAMES // network.shape.speakers)
    for speaker in range(network.shape.speakers):
        own = corpus.spread(speaker, wanted)
        hidden = torch.empty(int(corpus.lengths[own].sum()), network.shape.width, dtype=torch.float16)
        for clip, end in zip(own, np.cumsum(corpus.lengths[own]), strict=True):
            batch, rows = whole_clip(corpus, int(clip)), slice(end - corpus.lengths[clip], end)
            hidden[rows] = network.encode(*batch.on(device))[0].cpu()
        banks.append(hidden)
    return banks


class LossCurve:
    """The training loss as the pages draw it: a few hundred (step, loss) points, however long the run."""

    def __init__(self, summary: Path, until_step: int) -> None:
        self.points: list[tuple[int, float]] = []
        with suppress(VcprepError, KeyError, TypeError, ValueError):
            earlier = files.read_json(summary)["curve"]
            self.points = [(step, float(loss)) for step, loss in earlier if step <= until_step]

    def add(self, step: int, loss: float) -> None:
        if not self.points or step - self.points[-1][0] >= step / _CURVE_POINTS:
            self.points.append((step, round(loss, 4)))


class TensorBoardLog:
    """Writes events in the calling thread: `SummaryWriter`'s own would die on a full disk, and block training."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writer: Any = None  # opened by the first value, so that a process with nothing to say writes no file

    def add(self, step: int, **values: float) -> None:
        with suppress(OSError):
            if self._writer is None:
                self._folder.mkdir(parents=True, exist_ok=True)
                self._writer = EventsWriter(str(self._folder / "events"), f".{time.time_ns()}")
            for name, value in values.items():
                summary = scalar(name.replace("_", "/"), value)
                self._writer.write_event(Event(wall_time=time.time(), step=step, summary=summary))
            self._writer.flush()

    def close(self) -> None:
        with suppress(OSError):
            if self._writer:
                self._writer.close()

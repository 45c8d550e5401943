"""Training steps on noise, for the tests of each device and for the GPU benchmark."""

from itertools import islice
from unittest import mock

import torch
from dispatch import Counts

from vcprep.runtime.context import Context
from vcprep.sizing.cost import Settings
from vcprep.voice.training.batches import batches
from vcprep.voice.training.corpus import Windows
from vcprep.voice.training.learner import Learner
from vcprep.voice.training.loop import new_network
from vcprep.voice.training.state import State
from vcprep.voice.training.step import StepMode, Stepper
from vcprep.voice.training.trial import noise_corpus

PLAIN, FUSED, GRAPHED = StepMode(), StepMode(fused=True), StepMode(fused=True, graphs=True)


def learner_on(device, mode, precision="fp32", *, size="small", dimensions=16, micro_batch=2):
    state = State(size, ["a"], "", [], micro_batch, micro_batch, precision, [])
    return Learner(Context(), Stepper(new_network(size, dimensions, 1), state, torch.device(device), mode))


def noise_batches(folder, device, *, on_device=True, dimensions=16, batch_size=4):
    settings = Settings(batch_size, 0, "fp32", "cpu", data_on_device=on_device)
    with batches(Windows(noise_corpus(folder, dimensions), batch_size), settings, 0, torch.device(device)) as upcoming:
        return upcoming


def take_steps(learner, upcoming, count):
    for batch in islice(upcoming, count):
        learner.step(batch, seed=learner.state.step)
    return learner.read_losses()


def weights_of(learner):
    networks = (learner.stepper.network, learner.stepper.ema)
    return torch.cat([weight.detach().flatten().cpu() for network in networks for weight in network.parameters()])


def count_step(folder, mode, precision="fp32", *, on_device=True, size="small"):
    """One step after the first, its batch included, with `meta` as the card."""
    learner = learner_on("meta", mode, precision, size=size, micro_batch=4)
    upcoming = noise_batches(folder, "meta", on_device=on_device)
    # `meta` knows no autocast, which adds casts but never waits.
    with mock.patch("torch.autocast"), mock.patch("torch.optim.adam._device_dtype_check_for_fused"):
        for seed in range(2):
            with Counts() as counts:
                learner.step(next(upcoming), seed)
    return counts

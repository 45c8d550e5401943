"""The training step as a card runs it, checked without one."""

import math

import pytest
import torch
from dispatch import Counts, OneDevice, emulate_graphs
from steps import FUSED, GRAPHED, PLAIN, count_step, learner_on, noise_batches, take_steps, weights_of

from vcprep.runtime.machine.shortage import is_out_of_memory
from vcprep.voice.model.network import Network
from vcprep.voice.training.trial import noise_corpus
from vcprep.voice.training.validation import Validator


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("on_device", [True, False])
def test_a_step_never_waits_for_the_card(tmp_path, precision, on_device):
    assert count_step(tmp_path, FUSED, precision, on_device=on_device).waits == 0


def test_waits_are_seen(tmp_path):
    assert count_step(tmp_path, PLAIN).waits == 1
    with Counts() as counts:
        torch.ones(2).to("meta").cpu()
    assert counts.waits == 2


@pytest.mark.parametrize("on_device", [True, False])
def test_a_whole_step_leaves_no_tensor_behind(tmp_path, on_device):
    with OneDevice():
        assert count_step(tmp_path, FUSED, on_device=on_device).operators > 100


def test_the_device_check_can_fail():
    with pytest.raises(AssertionError, match="mixes devices"), OneDevice():
        torch.ones(2, 2, device="meta") @ torch.ones(2, 2)


def test_validation_reads_nothing_and_waits_once(tmp_path):
    learner = learner_on("meta", PLAIN)
    validator = Validator(learner.stepper.ema, noise_corpus(tmp_path / "clips", 16), torch.device("meta"))
    (tmp_path / "clips").rename(tmp_path / "gone")
    with Counts() as counts:
        validator.loss()
    assert counts.waits == 1


def trained(folder, mode, precision="fp32", steps=6):
    learner = learner_on("cpu", mode, precision)
    return learner, take_steps(learner, noise_batches(folder, "cpu"), steps)


def test_the_fused_step_learns_what_the_plain_one_does(tmp_path):
    (plain, expected), (fused, losses) = trained(tmp_path, PLAIN), trained(tmp_path, FUSED)
    assert losses == pytest.approx(expected, rel=1e-4)
    moved = weights_of(plain) - weights_of(learner_on("cpu", PLAIN))
    assert (weights_of(fused) - weights_of(plain)).norm() < 1e-3 * moved.norm()


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_replayed_graphs_follow_the_batch_the_seed_and_the_rate(tmp_path, monkeypatch, precision):
    eager, expected = trained(tmp_path, FUSED, precision)
    emulate_graphs(monkeypatch)
    graphed, losses = trained(tmp_path, GRAPHED, precision)
    assert [(graph.captured, graph.failure) for graph in graphed.stepper.graphs] == [(True, None)] * 2
    assert losses == expected
    assert torch.equal(weights_of(graphed), weights_of(eager))


def test_a_replayed_validation_follows_the_weights(tmp_path, monkeypatch):
    emulate_graphs(monkeypatch)
    learner, clips, cpu = learner_on("cpu", FUSED), noise_corpus(tmp_path, 16).subset([0]), torch.device("cpu")
    eager, graphed = (Validator(learner.stepper.ema, clips, cpu, graphs=graphs) for graphs in (False, True))
    upcoming = noise_batches(tmp_path, "cpu")
    for _ in range(4):
        take_steps(learner, upcoming, 1)
        assert graphed.loss() == eager.loss()


def spoil(monkeypatch, change):
    forward = Network.forward
    monkeypatch.setattr(Network, "forward", lambda self, *batch: change(forward(self, *batch)))


def test_a_failed_capture_falls_back_and_loses_no_step(tmp_path, monkeypatch):
    expected = trained(tmp_path, FUSED)[1]
    emulate_graphs(monkeypatch)
    spoil(monkeypatch, lambda loss: loss + 0 * loss.item())
    learner, losses = trained(tmp_path, GRAPHED)
    assert "not permitted" in learner.stepper.graphs[0].failure
    assert losses == expected


@pytest.mark.parametrize("mode", [PLAIN, FUSED, GRAPHED])
def test_a_bad_step_changes_no_weight_and_no_moment(tmp_path, monkeypatch, mode):
    emulate_graphs(monkeypatch)
    learner, upcoming = learner_on("cpu", mode), noise_batches(tmp_path, "cpu")

    def everything():
        moments = [each for optimiser in learner.stepper.optimisers for each in optimiser.state.values()]
        return torch.cat([weights_of(learner), *(tensor.flatten() for each in moments for tensor in each.values())])

    take_steps(learner, upcoming, 3)
    before, batch = everything(), next(upcoming)
    assert math.isnan(*take_steps(learner, [batch._replace(content=batch.content * torch.inf)], 1))
    assert torch.equal(everything(), before)
    assert math.isfinite(*take_steps(learner, upcoming, 1))
    assert (learner.state.skipped_steps, learner.state.bad_steps) == (1, 0)


@pytest.mark.parametrize("mode", [PLAIN, FUSED])
def test_the_fp16_loss_scale_falls_at_an_overflow_and_rises_again(tmp_path, mode):
    learner, upcoming = learner_on("cpu", mode, "fp16"), noise_batches(tmp_path, "cpu", batch_size=1)
    learner.stepper.scaler.set_growth_interval(2)
    batch = next(upcoming)
    take_steps(learner, [batch._replace(content=batch.content * torch.inf)], 1)
    assert learner.state.loss_scale == 512
    take_steps(learner, upcoming, 4)
    assert learner.state.loss_scale == 2048


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_gives_nearly_the_same_loss(tmp_path, precision):
    exact, half = (trained(tmp_path, PLAIN, each, steps=1)[1] for each in ("fp32", precision))
    assert half == pytest.approx(exact, rel=0.02)
    assert half != exact


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (torch.OutOfMemoryError("Tried to allocate 2.00 GiB"), True),
        (RuntimeError("MPS backend out of memory (MPS allocated: 9.00 GB)"), True),
        (RuntimeError("Invalid buffer size: 12.00 GB"), True),
        (OSError("[WinError 1455] Die Auslagerungsdatei ist zu klein"), True),
        (RuntimeError("Couldn't open shared file mapping: <torch_1>, error code: <1455>"), True),
        (MemoryError(), True),
        (RuntimeError("size mismatch at step 1455"), False),
    ],
)
def test_want_of_memory_is_known_on_every_system(error, expected):
    assert is_out_of_memory(error) == expected

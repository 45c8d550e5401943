"""What only a real card can show. VCPREP_TEST_DEVICE=cpu rehearses the tests that a CPU can run."""

import os
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from signals import phrase, save
from steps import FUSED, GRAPHED, PLAIN, learner_on, noise_batches, take_steps, weights_of

import vcprep
from vcprep.models.content import Encoder
from vcprep.models.hub import find_encoder
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.machine.devices import choose_device, choose_precision
from vcprep.runtime.machine.probe import probe_machine
from vcprep.sizing.cost import Budget, Settings
from vcprep.voice.model.network import Network
from vcprep.voice.training import distributed
from vcprep.voice.training.ranks import SINGLE_PROCESS
from vcprep.voice.training.step import StepMode
from vcprep.voice.training.trial import trial_runner

pytestmark = pytest.mark.gpu


@pytest.fixture
def gpu():
    device = choose_device(probe_machine(), asked := os.environ.get("VCPREP_TEST_DEVICE"))
    if not (device.gpu or asked):
        pytest.skip("no usable GPU")
    return device


@pytest.fixture
def cuda(gpu):
    if gpu.kind != "cuda":
        pytest.skip("needs CUDA or ROCm")
    torch.cuda.set_device(gpu.gpus[0][0])
    return gpu.name


def test_a_step_on_the_gpu_matches_the_cpu(gpu, tmp_path):
    def losses(device, mode, precision):
        learner = learner_on(device, mode, precision)
        learner.stepper.network.eval()  # dropout draws differently on each device
        return take_steps(learner, noise_batches(tmp_path, device), 6)

    on_gpu = losses(gpu.name, StepMode.best_for(torch.device(gpu.name)), choose_precision(gpu)[0])
    assert on_gpu == pytest.approx(losses("cpu", PLAIN, "fp32"), rel=0.02)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_graphs_are_captured_never_wait_and_learn_the_same(cuda, tmp_path, precision):
    eager, graphed = learner_on(cuda, FUSED, precision), learner_on(cuda, GRAPHED, precision)
    expected, upcoming = take_steps(eager, noise_batches(tmp_path, cuda), 10), noise_batches(tmp_path, cuda)
    take_steps(graphed, upcoming, 5)
    assert [(graph.captured, graph.failure) for graph in graphed.stepper.graphs] == [(True, None)] * 2
    torch.cuda.set_sync_debug_mode("error")
    try:
        for seed in range(5, 10):
            graphed.step(next(upcoming), seed)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert graphed.read_losses() == pytest.approx(expected[5:], rel=0.005)
    assert (weights_of(graphed) - weights_of(eager)).abs().mean() < 1e-4


def test_training_goes_on_after_a_failed_capture(cuda, tmp_path, monkeypatch):
    expected = take_steps(learner_on(cuda, FUSED), noise_batches(tmp_path, cuda), 6)
    forward = Network.forward
    monkeypatch.setattr(Network, "forward", lambda *batch: (loss := forward(*batch)) + 0 * loss.item())
    learner = learner_on(cuda, GRAPHED)
    assert take_steps(learner, noise_batches(tmp_path, cuda), 6) == pytest.approx(expected, rel=0.005)
    assert learner.stepper.graphs[0].failure


@pytest.mark.skipif(not torch.distributed.is_nccl_available(), reason="needs NCCL")
def test_gradients_go_through_nccl_between_the_graphs(cuda, tmp_path):
    expected = take_steps(learner_on(cuda, GRAPHED), noise_batches(tmp_path, cuda), 6)
    plan = SimpleNamespace(settings=Settings(2, 0, "fp32", f"cuda:{torch.cuda.current_device()}"))
    with distributed._process_group(SINGLE_PROCESS, tmp_path / "a meeting"):
        learner, ranks = learner_on(cuda, GRAPHED), distributed._with_nccl(SINGLE_PROCESS, plan)
        learner.stepper._average_over_ranks = ranks.average
        assert torch.distributed.get_backend(ranks.nccl) == "nccl"
        assert take_steps(learner, noise_batches(tmp_path, cuda), 6) == pytest.approx(expected, rel=0.005)


def test_the_vram_budget_is_a_hard_limit(cuda):
    with trial_runner(Context(), 1024) as run_trial:
        small, large = (run_trial(Settings(n, 0, "fp32", cuda), Budget(2**34, 2**30, 0)) for n in (4, 512))
    assert small.items_per_second > 0
    assert (large.items_per_second, large.short_of) == (0, "VRAM")


@pytest.mark.parametrize("family", ["tiny_whisper", "tiny_hubert"])
def test_half_precision_batches_match_the_cpu(gpu, request, family):
    source = find_encoder(Context(), str(request.getfixturevalue(family)))
    clips = [phrase(seconds, seed=1).astype(np.float32) for seconds in (1, 4, 2)]
    found = Encoder(source, gpu.name, "fp16", batched=True).encode(clips)
    for on_gpu, on_cpu in zip(found, Encoder(source, "cpu").encode(clips), strict=True):
        assert np.abs(on_gpu - on_cpu).mean() < 0.01 * np.abs(on_cpu).mean()


def test_the_whole_chain_on_the_gpu(gpu, dataset, tiny_whisper, tiny_hubert, tmp_path):
    assert vcprep.train(dataset, encoder=tiny_whisper, device=gpu.name, max_steps=20).device == gpu.name
    assert vcprep.train(dataset, max_steps=30).resumed_from == 20
    assert files.read_json(dataset / "runs/builtin/summary.json")["cuda_graph"] == (gpu.kind == "cuda")
    source = save(tmp_path / "a.wav", phrase(2))
    assert vcprep.convert(dataset, source, tmp_path / "b.wav", speaker="ann").files[0].seconds == 2
    exported = vcprep.export(dataset, tmp_path / "dest", to="rvc", encoder=tiny_hubert, allow_encoder_mismatch=True)
    assert len(list(tmp_path.glob("dest/logs/*/3_feature768/*.npy"))) == exported.clips

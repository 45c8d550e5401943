"""The vocoder, and the network on other devices and in other precisions."""

import numpy as np
import pytest
import torch
from signals import phrase, tone
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import vcprep
from vcprep.extraction.encoder import Encoder
from vcprep.extraction.hub import find_encoder
from vcprep.tuning.cost import Budget, Settings
from vcprep.voice import analysis, melody
from vcprep.voice.batches import batches
from vcprep.voice.corpus import Windows
from vcprep.voice.learner import Learner
from vcprep.voice.loop import new_network
from vcprep.voice.model import Speaker, Voice, sharpen_formants
from vcprep.voice.state import State
from vcprep.voice.synthesis import Synthesiser, harmonic_shares, synthesise
from vcprep.voice.trial import noise_corpus, trial_runner

RATE = analysis.RATE_HZ


def frames_of(audio):
    return analysis.analyse(audio.astype(np.float32), vcprep.track_pitch(audio, RATE)[1])


def test_the_vocoder_rebuilds_what_was_analysed():
    frames = frames_of(phrase(3, RATE, hz=180))
    again = frames_of(synthesise(frames, RATE))[: len(frames)]
    loud = frames[:, analysis.LEVEL_DB] > -30
    error = np.abs(again - frames)[loud]
    assert np.median(error[:, analysis.LEVEL_DB]) < 1
    assert np.median(error[:, analysis.LOG_F0]) < 0.01
    assert np.median(error[:, 8:70]) * 8.686 < 2  # decibels, up to 4 kHz


def test_synthesis_in_portions_has_no_seams():
    frames = harmonic_shares(frames_of(phrase(3, RATE)))
    whole, synthesiser = Synthesiser(RATE).render(frames, last=True), Synthesiser(RATE)
    parts = [synthesiser.render(part, last=len(part) > 200) for part in np.split(frames, [1, 3, 77])]
    assert np.abs(np.concatenate(parts) - whole).max() < 1e-4


def test_a_song_moves_by_octaves_and_speech_to_the_targets_median():
    seconds = np.arange(4 * RATE) / RATE
    vibrato = np.repeat([140, 165, 187, 140], RATE) * 2 ** (0.6 / 12 * np.sin(2 * np.pi * 5.5 * seconds))
    song, speech = (
        vcprep.track_pitch(audio, RATE)[1] for audio in (tone(vibrato, 4, RATE, harmonics=5), phrase(4, RATE))
    )
    assert melody.match(song, np.log(250), 0.2) == melody.PitchMap(12, sung=True)
    assert np.exp(np.median(melody.match(speech, np.log(250), 0.2).apply(np.log(speech[speech > 0])))) == pytest.approx(
        250, abs=1
    )


class OneDevice(TorchDispatchMode):
    """`meta` lets convolutions and products mix devices, where a GPU would refuse."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        tensors = [leaf for leaf in tree_leaves((arguments, options)) if isinstance(leaf, torch.Tensor) and leaf.dim()]
        if len({tensor.device.type for tensor in tensors}) > 1 and operation is not torch.ops.aten.copy_.default:
            raise AssertionError(f"{operation} mixes devices")
        return operation(*arguments, **(options or {}))


def learner_on(device, precision="fp32"):
    return Learner(
        new_network("small", 16, 1), State("small", ["a"], "", [], 4, 2, precision, [], step=1), torch.device(device)
    )


def first_batch(folder, device, on_device):
    settings = Settings(4, 0, "fp32", "cpu", data_on_device=on_device)
    with batches(Windows(noise_corpus(folder, 16), 4), settings, 0, torch.device(device)) as upcoming:
        return next(upcoming)


def test_the_device_check_can_fail():
    with pytest.raises(AssertionError, match="mixes devices"), OneDevice():
        torch.ones(2, 2, device="meta") @ torch.ones(2, 2)


@pytest.mark.parametrize("on_device", [True, False])
def test_a_whole_step_leaves_no_tensor_behind(tmp_path, on_device):
    learner = learner_on("meta")
    with OneDevice():
        loss, _ = learner.gradients(first_batch(tmp_path, "meta", on_device))
        learner.update()
    assert {tensor.device.type for tensor in (loss, *learner.average.state_dict().values())} == {"meta"}


@pytest.mark.parametrize("family", ["tiny_whisper", "tiny_hubert"])
def test_a_conversion_leaves_no_tensor_behind(request, family):
    encoder = Encoder(find_encoder(str(request.getfixturevalue(family))), "meta")
    network = new_network("small", encoder.source.dimensions, 1).eval().to("meta")
    bank = torch.zeros(9, 192).half()
    with OneDevice():
        (content,) = encoder.encode_batch([torch.zeros(16000, device="meta")])
        spoken = Speaker(Voice(network, [bank], ["a"], "", "", 0), 0).respeak(
            content, torch.zeros(2 * len(content), analysis.COLUMNS)
        )
    assert (spoken.device.type, spoken.shape) == ("meta", (2 * len(content), analysis.COLUMNS))


def step_loss(folder, device, precision):
    learner = learner_on(device, precision)
    learner.network.eval()  # dropout draws differently on each device
    loss = learner.step(first_batch(folder, device, True), seed=0)
    assert learner.state.skipped_steps == 0
    return loss


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_gives_nearly_the_same_loss(tmp_path, precision):
    exact, half = step_loss(tmp_path, "cpu", "fp32"), step_loss(tmp_path, "cpu", precision)
    assert half == pytest.approx(exact, rel=0.02)
    assert half != exact


@pytest.fixture
def gpu():
    from vcprep.machine.devices import choose_device
    from vcprep.machine.probe import probe_machine

    device = choose_device(probe_machine())
    if not device.gpu:
        pytest.skip("no usable GPU")
    return device


@pytest.mark.gpu
def test_a_step_on_the_gpu_matches_the_cpu(gpu, tmp_path):
    from vcprep.machine.devices import choose_precision

    assert step_loss(tmp_path, gpu.name, choose_precision(gpu)[0]) == pytest.approx(
        step_loss(tmp_path, "cpu", "fp32"), rel=0.02
    )


@pytest.mark.gpu
def test_the_vram_budget_is_a_hard_limit(gpu):
    if gpu.kind != "cuda":
        pytest.skip("only CUDA and ROCm have such a limit")
    with trial_runner(1024) as run_trial:
        speeds = [
            run_trial(Settings(size, 0, "fp32", gpu.name), Budget(2**34, 2**30, 0)).items_per_second
            for size in (4, 512)
        ]
    assert speeds[0] > 0 == speeds[1]


@pytest.mark.gpu
def test_the_whole_chain_on_the_gpu(gpu, dataset, tiny_whisper, tmp_path):
    from signals import save

    assert vcprep.train(dataset, encoder=tiny_whisper, max_steps=20).device == gpu.name
    assert vcprep.train(dataset, max_steps=30).resumed_from == 20
    assert (
        vcprep.convert(dataset, save(tmp_path / "a.wav", phrase(2)), tmp_path / "b.wav", speaker="ann").files[0][
            "seconds"
        ]
        == 2
    )


def test_sharpening_deepens_formants_and_keeps_each_frames_power():
    formants = torch.cos(torch.arange(128) * 2 * torch.pi / 12) * torch.tensor([[1.0], [0.0]]) - 4
    sharper = sharpen_formants(formants)
    assert float(sharper[0, 60] - sharper[0, 66]) == pytest.approx(2 * 1.27, abs=0.02)
    assert sharper[1].numpy() == pytest.approx(-4, abs=1e-4)
    before, after = (np.exp(2 * each.numpy()) @ analysis.BAND_SHARES for each in (formants, sharper))
    assert after == pytest.approx(before, rel=1e-4)


def test_stretched_windows_run_at_up_to_a_quarter_faster_or_slower(tmp_path):
    corpus = noise_corpus(tmp_path, 4)
    for stretched, extremes in ((False, (1, 1)), (True, (0.8, 1.25))):
        rows = Windows(corpus, 400, stretched=stretched).draw(0)[2]
        rows = rows[(rows[:, 0] > 0) & (rows[:, -1] < corpus.lengths[0] - 1)]
        tempos = (rows[:, -1] - rows[:, 0]) / (rows.shape[1] - 1)
        assert (tempos.min(), tempos.max()) == pytest.approx(extremes, abs=0.02)

"""The vocoder, and conversion on another device."""

import numpy as np
import pytest
import torch
from dispatch import OneDevice
from signals import phrase, tone

import vcprep
from vcprep.models.content import Encoder
from vcprep.models.hub import find_encoder
from vcprep.runtime.context import Context
from vcprep.voice.model.voice import Speaker, Voice, sharpen_formants
from vcprep.voice.training.corpus import Windows
from vcprep.voice.training.loop import new_network
from vcprep.voice.training.trial import noise_corpus
from vcprep.voice.vocoder import NEWEST
from vcprep.voice.vocoder.aperiodicity import refine_pitch
from vcprep.voice.vocoder.frames import BAND_SHARES, LEVEL_DB, LOG_F0, RATE_HZ
from vcprep.voice.vocoder.synthesis import Synthesiser


def frames_of(audio):
    return NEWEST.analyse(audio.astype(np.float32), vcprep.track_pitch(audio, RATE_HZ)[1])


def test_the_vocoder_rebuilds_what_was_analysed():
    frames = frames_of(phrase(3, RATE_HZ, hz=180))
    again = frames_of(NEWEST.synthesise(frames, RATE_HZ))[: len(frames)]
    loud = frames[:, LEVEL_DB] > -30
    error = np.abs(again - frames)[loud]
    assert np.median(error[:, LEVEL_DB]) < 1
    assert np.median(error[:, LOG_F0]) < 0.01
    assert np.median(error[:, 8:70]) * 8.686 < 2  # decibels, up to 4 kHz


def glide(seconds=2):
    hz = 150 * 2 ** (0.25 * np.sin(2 * np.pi * 3 * np.arange(seconds * RATE_HZ) / RATE_HZ))
    return hz, tone(hz, seconds, RATE_HZ, harmonics=30)


def test_a_smoothed_contour_gets_its_detail_back():
    hz, audio = glide()
    truth = hz[::441].astype(np.float32)
    refined = refine_pitch(audio, RATE_HZ, truth * np.float32(1.04), np.ones(len(truth)))
    assert np.abs(1200 * np.log2(refined / truth))[5:-5].max() < 12


def test_a_gliding_pitch_is_not_taken_for_noise_and_breath_is():
    audio = glide()[1]
    breath = np.random.default_rng(0).normal(0, 0.1 * audio.std(), len(audio))
    clear, breathy = (NEWEST.noise_shares(frames_of(sound))[10:-10] for sound in (audio, audio + breath))
    assert np.median(clear[:, 2:12]) < 0.01
    assert np.median(breathy[:, 2:6]) < 0.02 and np.median(breathy[:, 24:30]) > 0.7  # above the last harmonic


@pytest.mark.parametrize("rumble", [0, 0.01])
def test_under_the_voice_there_is_as_much_as_was_recorded_and_no_more(rumble):
    def under_voice_db(sound):
        power = np.abs(np.fft.rfft(sound[: 2 * RATE_HZ] * np.hanning(2 * RATE_HZ))) ** 2
        return 10 * np.log10(power[2 * 55 : 2 * 100].sum() / power.sum())

    noise = np.fft.rfft(np.random.default_rng(0).normal(size=2 * RATE_HZ))
    room = np.fft.irfft(noise * (np.arange(len(noise)) < 2 * 130))
    audio = tone(220, 2, RATE_HZ, harmonics=10) + rumble * room / room.std()
    expected = pytest.approx(under_voice_db(audio), abs=3)
    heard = under_voice_db(NEWEST.synthesise(frames_of(audio), RATE_HZ))
    assert heard == expected if rumble else heard < -45


def test_synthesis_in_portions_has_no_seams():
    frames = NEWEST.for_synthesis(frames_of(phrase(3, RATE_HZ)))
    whole, synthesiser = Synthesiser(NEWEST, RATE_HZ).render(frames, last=True), Synthesiser(NEWEST, RATE_HZ)
    parts = [synthesiser.render(part, last=len(part) > 200) for part in np.split(frames, [1, 3, 77])]
    assert np.abs(np.concatenate(parts) - whole).max() < 1e-4


@pytest.mark.parametrize("family", ["tiny_whisper", "tiny_hubert"])
def test_a_conversion_leaves_no_tensor_behind(request, family):
    encoder = Encoder(find_encoder(Context(), str(request.getfixturevalue(family))), "meta")
    network = new_network("small", encoder.source.dimensions, 1).eval().to("meta")
    bank = torch.zeros(9, 192).half()
    with OneDevice():
        (content,) = encoder.encode_batch([torch.zeros(16000, device="meta")])
        converted = Speaker(Voice(network, [bank], ["a"], "", "", 0), 0).convert_frames(
            content, torch.zeros(2 * len(content), NEWEST.columns)
        )
    assert (converted.device.type, converted.shape) == ("meta", (2 * len(content), NEWEST.columns))


def test_sharpening_deepens_formants_and_keeps_each_frames_power():
    formants = torch.cos(torch.arange(128) * 2 * torch.pi / 12) * torch.tensor([[1.0], [0.0]]) - 4
    sharper = sharpen_formants(formants)
    assert float(sharper[0, 60] - sharper[0, 66]) == pytest.approx(2 * 1.27, abs=0.02)
    assert sharper[1].numpy() == pytest.approx(-4, abs=1e-4)
    before, after = (np.exp(2 * each.numpy()) @ BAND_SHARES for each in (formants, sharper))
    assert after == pytest.approx(before, rel=1e-4)


def test_stretched_windows_run_at_up_to_a_quarter_faster_or_slower(tmp_path):
    corpus = noise_corpus(tmp_path, 4)
    for stretched, extremes in ((False, (1, 1)), (True, (0.8, 1.25))):
        rows = Windows(corpus, 400, stretched=stretched).draw(0)[2]
        rows = rows[(rows[:, 0] > 0) & (rows[:, -1] < corpus.lengths[0] - 1)]
        tempos = (rows[:, -1] - rows[:, 0]) / (rows.shape[1] - 1)
        assert (tempos.min(), tempos.max()) == pytest.approx(extremes, abs=0.02)

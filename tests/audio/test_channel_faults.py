"""A channel that flips, dies or moves on the way."""

import numpy as np
import pytest
import soxr
from scenes import band, says
from signals import RATE, contents, kept_between, rows, save

import vcprep
from vcprep.audio import channel_faults, decode
from vcprep.audio.channel_faults import may_change, mix_down
from vcprep.audio.mixdown import ChannelSurvey, mix
from vcprep.audio.probe import probe
from vcprep.audio.reader import scan_here

HIGH = 48000
VOICE = soxr.resample(says("host", 0, 12), RATE, HIGH).astype(np.float32)
TIMES = np.arange(len(VOICE)) / HIGH
HISS = np.random.default_rng(0).normal(0, 0.02, len(VOICE)).astype(np.float32)


def loudest(from_s, to_s):
    """A change here would click most."""
    return TIMES[np.argmax(np.abs(VOICE) * (from_s < TIMES) * (to_s > TIMES))]


def flips(*at_s):
    return VOICE * (-1) ** np.searchsorted(at_s, TIMES)


AT = loudest(5, 7)
EARLY, LATE = VOICE * (TIMES < AT), VOICE * (TIMES >= AT)
MOST, NONE = VOICE * (loudest(8, 9) > TIMES), 0 * VOICE
FAULTS = {
    "right flips": [VOICE, flips(AT)],
    "left flips": [flips(AT), VOICE],
    "flips near the start": [VOICE, flips(loudest(0.5, 1.5))],
    "flips often": [VOICE, flips(*(loudest(at, at + 1) for at in range(1, 11, 2)))],
    "flips for 60 ms": [flips(AT, AT + 0.06), VOICE],
    "turns gradually": [VOICE * np.clip((AT - TIMES) / 0.015, -1, 1), VOICE],
    "dies": [EARLY, VOICE],
    "wakes inverted": [VOICE, -LATE],
    "drops out briefly": [VOICE, VOICE * ((TIMES < AT) | (TIMES > AT + 0.4))],
    "two of four flip": [VOICE, flips(AT), VOICE, flips(loudest(8, 9))],
    "the centre of six dies": [VOICE, VOICE, MOST, VOICE, VOICE, VOICE],
    "leaves the centre of six": [VOICE - MOST, NONE, MOST, NONE, NONE, NONE],
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_voice_comes_through_whole_and_with_no_click(name):
    mono = mix_down(np.column_stack(FAULTS[name]).astype(np.float32), HIGH)
    assert np.abs(mono * np.sign(mono @ VOICE) - VOICE).max() < 0.01 * np.abs(VOICE).max()


@pytest.mark.parametrize("other", [VOICE, np.where(TIMES < AT, HISS, VOICE)], ids=["dies", "swaps sides"])
def test_hiss_that_takes_the_place_of_the_voice_is_left_out(other):
    error = mix_down(np.column_stack([np.where(TIMES < AT, VOICE, HISS), other]), HIGH) - VOICE
    assert not error[np.abs(TIMES - AT) > 0.5].any()


def test_any_run_of_faults_gives_a_finite_mix_of_the_same_length():
    random, voice = np.random.default_rng(0), says("host", 0, 6).astype(np.float32)
    for _ in range(60):
        length, channels = round(len(voice) * random.uniform(0.01, 1) ** 0.5), random.choice([2, 2, 3, 6])
        stretch = np.searchsorted(np.sort(random.integers(length, size=random.integers(1, 9))), np.arange(length))
        audio = voice[:length, None] * random.choice([1, 1, -1, 0], (9, channels))[stretch].astype(np.float32)
        mono = mix_down(audio, RATE)
        assert len(mono) == length and np.abs(mono).max() <= 2.001 * np.abs(audio).max()


def test_ordinary_stereo_is_mixed_in_one_way_and_is_not_read_again():
    turn, music = TIMES // 3 % 2 > 0, [soxr.resample(band(12, seed), RATE, HIGH) for seed in (0, 1)]
    for channels in (
        [VOICE + HISS / 10, VOICE / 2 + HISS[::-1] / 10],
        [VOICE, np.roll(VOICE, 30)],  # spaced microphones
        [VOICE * turn + HISS / 50, VOICE * ~turn + HISS[::-1] / 20],  # an interview
        [VOICE + each / 4 for each in music],
        [np.where(TIMES < 4, each, VOICE) for each in music],
    ):
        (survey := ChannelSurvey(2)).add(audio := np.column_stack(channels).astype(np.float32))
        assert not may_change(survey, HIGH)
        assert np.array_equal(mix_down(audio, HIGH), mix(audio, (0.5, 0.5)))


@pytest.mark.parametrize("dies_at", [None, 1, 4, 6, 9, 10])
def test_a_long_survey_is_judged_in_stretches_and_misses_no_change_between_two(monkeypatch, dies_at):
    monkeypatch.setattr(channel_faults, "_JUDGED_BLOCKS", 4)
    monkeypatch.setattr(channel_faults, "_SHARED_BLOCKS", 1)
    survey = ChannelSurvey(2)
    for block in range(11):
        survey.add(np.column_stack([VOICE, VOICE * (dies_at is None or block < dies_at)]))
    assert may_change(survey, HIGH) == (dies_at is not None)


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "MP3"])
def test_a_file_read_in_parts_gives_the_voice_at_any_place(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(decode, "_PART_S", 3)
    monkeypatch.setattr(decode, "_MP3_PART_BYTES", 40_000)
    path = save(tmp_path / "a", np.column_stack([VOICE, flips(AT, 9.01)]), HIGH, format=kind)
    assert len(decode.split(probe(path))) > 2
    scanned = scan_here(probe(path), tmp_path / "scratch")
    whole = scanned.mono.read(0, len(VOICE))
    assert np.std(np.abs(whole) - np.abs(VOICE)) < VOICE.std() / (8 if kind == "MP3" else 1000)
    for first in np.random.default_rng(0).integers(-3000, 1000, 10) + round(AT * HIGH):
        assert np.array_equal(scanned.mono.read(first, first + 1500), whole[first : first + 1500])
    row = scan_here(probe(path), tmp_path / "row", 4, 8)
    assert np.std(row.mono.read(4 * HIGH, 8 * HIGH) - VOICE[4 * HIGH : 8 * HIGH]) < VOICE.std() / 8


def test_slicing_keeps_both_halves_and_says_so_whatever_the_jobs(tmp_path):
    save(tmp_path / "raw/a.wav", np.column_stack([VOICE, flips(AT)]), HIGH)
    for jobs in (1, 2):
        vcprep.slice(tmp_path / "raw", tmp_path / f"out{jobs}", jobs=jobs)
    assert contents(tmp_path / "out1") == contents(tmp_path / "out2")
    assert kept_between(tmp_path / "out1", 0, 12) > 11.5
    assert "a channel flips or drops out" in rows(tmp_path / "out1/sources.jsonl")[0]["note"]

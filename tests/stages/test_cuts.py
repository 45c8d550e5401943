from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from signals import RATE, phrase, talk, tone

from vcprep.audio.levels import LevelMeter
from vcprep.stages.cut.planner import plan_clips
from vcprep.stages.cut.vad import DIP_CELL_FRAMES, Activity, find_activity

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def track_of(audio, rate=RATE):
    meter = LevelMeter(rate)
    meter.add(audio.astype(np.float32))
    return meter.finish()


def cut(audio, cap_s=10):
    track = track_of(audio)
    return [(start / 100, end / 100) for start, end in plan_clips(find_activity(track), track.shape[1], cap_s * 100)]


def assert_whole_phrases(clips, phrases):
    for start, end in phrases:
        assert any(first <= start and end <= last for first, last in clips), (start, end)


@seeded
@given(
    st.lists(st.tuples(st.integers(0, 600), st.integers(1, 3000)), min_size=1, max_size=15),
    st.integers(99, 1500),
    st.integers(0, 9),
)
def test_clips_are_capped_ordered_apart_and_hold_all_the_sound(layout, cap, seed):
    edges = np.cumsum(layout).reshape(-1, 2)
    frames, random = int(edges[-1, 1]) + 40 + 7 * seed, np.random.default_rng(seed)
    cells = np.arange(0, frames, DIP_CELL_FRAMES)
    dips = np.column_stack(
        [
            np.minimum(cells + random.integers(DIP_CELL_FRAMES, size=len(cells)), frames - 1),
            random.uniform(1, 90, len(cells)),
        ]
    )
    clips = plan_clips(Activity(np.column_stack([edges, np.zeros(len(edges))]), dips), frames, cap)
    assert all(0 <= start < end <= frames and end - start <= cap for start, end in clips)
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(clips))
    held = np.zeros(frames, bool)
    for start, end in clips:
        held[start:end] = True
    assert all(held[start:end].all() for start, end in edges)


@settings(seeded, max_examples=25)
@given(st.lists(st.integers(1, 200_000), max_size=12), st.sampled_from([8000, 11025, 44100]))
def test_levels_do_not_depend_on_block_size(sizes, rate):
    audio = np.random.default_rng(0).normal(0, 0.1, 25 * rate).astype(np.float32)
    meter = LevelMeter(rate)
    for block in np.split(audio, np.cumsum(sizes).astype(int)):
        meter.add(block)
    assert np.array_equal(meter.finish(), track_of(audio, rate))


@pytest.mark.parametrize(("gain", "noise"), [(1, 1e-4), (0.01, 1e-4), (1, 0.008), (1, 0)])
def test_cuts_fall_in_pauses_at_any_level_and_in_noise(gain, noise):
    audio, phrases = talk(70, noise=noise)
    clips = cut(gain * audio)
    assert_whole_phrases(clips, phrases)
    assert all(2 <= end - start <= 10 for start, end in clips)


def test_a_phrase_30_db_below_its_neighbours_is_kept():
    audio, phrases = talk(40, noise=0)
    audio[round(phrases[4][0] * RATE) : round(phrases[4][1] * RATE) + 1] /= 32
    assert_whole_phrases(cut(audio + np.random.default_rng(0).normal(0, 3e-5, len(audio))), phrases)


def test_the_floor_follows_a_change_of_noise_and_long_gaps_are_left_out():
    quiet, loud = (np.random.default_rng(0).normal(0, noise, 40 * RATE) for noise in (1e-4, 5e-3))
    for half, seed in ((quiet, 1), (loud, 2)):
        half[18 * RATE : 22 * RATE] += phrase(4, seed=seed)
    assert np.ravel(cut(np.concatenate([quiet, loud]))) == pytest.approx([17.7, 22.3, 57.7, 62.3], abs=0.15)


def test_singing_with_no_pause_is_cut_where_the_note_changes():
    notes = np.repeat(220 * 2 ** (np.array([0, 4, 7, 2, 5, 9, 4, 0, 7, 3, 8, 1]) / 12), round(2.3 * RATE))
    clips = cut(tone(notes, len(notes) / RATE, harmonics=5))
    assert sum(end - start for start, end in clips) == pytest.approx(27.6, abs=0.05)
    assert [end / 2.3 for _, end in clips] == pytest.approx([round(end / 2.3) for _, end in clips], abs=0.04)


def test_speech_over_music_gives_clips():
    audio, phrases = talk(40)
    clips = cut(audio + sum(tone(hz, 40, level=0.015, harmonics=3) for hz in (196, 247, 294)))
    assert_whole_phrases(clips, phrases)


@pytest.mark.parametrize("level", [0, 1e-4, 0.003, 0.1])
@pytest.mark.parametrize("extra", ["", "click", "hum", "silent start"])
def test_hiss_and_silence_give_no_clips(level, extra):
    audio = np.random.default_rng(0).normal(0, level, 30 * RATE)
    if extra == "click":
        audio[10 * RATE : 10 * RATE + 16] = 0.9
    elif extra == "hum":
        audio += tone(50, 30, level=0.02)
    elif extra:
        audio[: 2 * RATE] = 0
    assert cut(audio) == []


def test_a_phrase_that_is_already_cut_stays_whole():
    assert cut(np.concatenate([phrase(2), np.zeros(RATE), phrase(3)])) == [(0, 6)]
    assert cut(phrase(0.5)) == [(0, 0.5)]


@pytest.mark.parametrize("crackles", [False, True])
def test_soft_syllables_that_barely_clear_the_noise_stay_with_their_phrase(crackles):
    random = np.random.default_rng(0)
    audio, phrases = random.normal(0, 0.01, 40 * RATE), []
    soft = np.tile(np.pad(tone(150, 0.2, level=1), (round(0.15 * RATE), 0)), 2)
    for start_s in range(2, 38, 6):
        words = np.concatenate([(loud := phrase(2, seed=start_s)) * 0.04 / loud.std(), soft * 0.01 * 2**0.5])
        audio[start_s * RATE :][: len(words)] += words
        phrases.append((start_s, start_s + len(words) / RATE))
    if crackles:
        audio[:: round(0.31 * RATE)] += 0.3
    clips = cut(audio)
    assert_whole_phrases(clips, phrases)
    assert sum(end - start for start, end in clips) < 4 * len(phrases)


def test_a_cut_in_a_shallow_pause_is_cheap_and_falls_late_where_the_last_word_has_faded():
    audio = np.tile(np.pad(tone(150, 1.7, level=0.05), (0, round(0.3 * RATE))), 10)
    dips = find_activity(track_of(audio + np.random.default_rng(0).normal(0, 0.012, len(audio)))).dips
    for end in range(400, 1800, 200):
        frame, cost = min(dips[np.abs(dips[:, 0] - end) < 100], key=lambda dip: dip[1])
        assert cost < 20 and end - 15 <= frame < end


def test_the_level_track_keeps_its_values_since_records_hold_its_hash():
    audio = np.tile(np.float32([0.5, -0.5]), 8000)
    assert np.unique(track_of(audio, 16000)[:2], axis=1).tolist() == [[-602], [-3]]

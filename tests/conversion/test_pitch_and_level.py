"""The pitch and the loudness that a conversion is given."""

import numpy as np
import pytest
from signals import phrase, save, tone

import vcprep
from vcprep.audio.loudness import block_powers, gain_to_reach
from vcprep.audio.probe import probe
from vcprep.audio.reader import scan_here
from vcprep.conversion import level, melody
from vcprep.voice.vocoder.frames import RATE_HZ

TARGET, NO_EVENTS = melody.PitchRange(np.log(250), 0.2), np.zeros((0, 3))


def track_of(audio):
    return vcprep.track_pitch(audio, RATE_HZ)[1]


def sung(note_s, vibrato_semitones):
    hz = np.repeat(np.resize([140, 165, 187, 165], round(4 / note_s)), round(note_s * RATE_HZ)).astype(float)
    hz *= 2 ** (vibrato_semitones / 12 * np.sin(2 * np.pi * 5.5 * np.arange(len(hz)) / RATE_HZ))
    return track_of(tone(hz, len(hz) / RATE_HZ, RATE_HZ, harmonics=5))


def events(seconds, speech, singing):
    return np.tile([speech, singing, 0.0], (100 * seconds, 1))


def test_slow_and_quick_notes_are_a_song_and_talk_is_not():
    assert melody.may_be_song(sung(1, 0.6), NO_EVENTS)
    assert melody.may_be_song(sung(0.25, 0), NO_EVENTS)
    assert not melody.may_be_song(track_of(phrase(4, RATE_HZ)), NO_EVENTS)


def test_the_event_model_finds_one_verse_amid_talk_and_knows_talk_on_one_note():
    gliding, level_hz = 150 + 30 * np.sin(np.arange(625) / 5), np.resize([150.0] * 40 + [0] * 20, 625)
    talk = events(100, 0.9, 0.02)
    assert melody.may_be_song(gliding, np.vstack([talk, events(10, 0.1, 0.9), talk]))
    assert not melody.may_be_song(gliding, np.vstack([talk, events(2, 0.1, 0.9), talk]))
    assert melody.may_be_song(level_hz, NO_EVENTS) and not melody.may_be_song(level_hz, events(10, 0.9, 0.02))


def test_a_song_outside_the_trained_range_gets_a_shift_that_fits_or_the_advice_to_record_more():
    def warning(notes_hz, semitones):
        return melody.range_warning(np.repeat([0.0, *notes_hz], 50), semitones, TARGET)

    assert warning([220, 262, 330], 0) is None and warning([110, 131, 165], 12) is None and warning([], 0) is None
    assert warning([220] * 9 + [880], 0) is None
    too_high = warning([220, 262, 330], 12)
    assert "440 to 660 Hz (A4 to E5)" in too_high and "168 to 373 Hz (E3 to F#4)" in too_high
    assert "100% of it" in too_high and "--transpose 0;" in too_high
    assert "--transpose -5, which changes the key" in warning([262, 330, 392, 523], 0)
    assert "--transpose" not in (too_wide := warning([110, 220, 440, 880], 0)) and "train again" in too_wide


def test_lines_share_one_shift_and_keep_their_distance():
    lines = [hz * 2 ** (0.1 * np.sin(np.arange(200))) for hz in (100, 125, 160)] + [np.zeros(50)]
    maps = melody.match(lines, TARGET, in_key=False)
    medians = [np.exp(np.median(each.apply(np.log(line)))) for each, line in zip(maps, lines[:3], strict=False)]
    assert medians == pytest.approx([200, 250, 320], rel=0.005)
    assert melody.match([1.2 * line for line in lines], TARGET, in_key=True) == [melody.PitchMap(12)] * 4


def at_loudness(audio, lufs):
    for _ in range(6):
        audio = np.clip(audio * gain_to_reach(block_powers(audio, RATE_HZ), lufs), -0.99, 0.99)
    return audio.astype(np.float32)


@pytest.mark.parametrize("lufs", [-40, -17, -9])
def test_each_phrase_gets_its_sources_loudness_and_no_peak_passes_the_ceiling(tmp_path, lufs):
    parts = [at_loudness(phrase(7, RATE_HZ, seed=n), lufs - drop) for n, drop in enumerate((0, 12, 0))]
    source = scan_here(probe(save(tmp_path / "a.wav", np.concatenate(parts), RATE_HZ)), tmp_path)
    voice = phrase(21, RATE_HZ, seed=5, hz=110)
    voice = voice * gain_to_reach(block_powers(voice, RATE_HZ), lufs - 3) * np.repeat([1, 0.25, 1], len(parts[0]))
    voice = voice.astype(np.float32)
    out = np.concatenate(list(level.as_loud_as(np.array_split(voice, 5), source)))
    assert len(out) == len(voice) and np.abs(out).max() <= level.CEILING + 1e-6
    found = [vcprep.measure_loudness(part[RATE_HZ:-RATE_HZ], RATE_HZ) for part in np.split(out, 3)]
    assert found == pytest.approx([lufs, lufs - 12, lufs], abs=1)
    assert np.array_equal(out, np.concatenate(list(level.as_loud_as([voice], source))))


@pytest.mark.parametrize("seed", range(5))
def test_the_limiter_touches_only_what_is_near_a_peak(seed):
    random = np.random.default_rng(seed)
    sound = random.uniform(-0.5, 0.5, 5000 + seed).astype(np.float32)
    sound[peaks := random.integers(len(sound), size=4)] = random.uniform(1, 9, 4)
    limited, is_far = level.limit(sound), np.abs(np.arange(len(sound))[:, None] - peaks).min(1) > RATE_HZ // 250
    assert np.abs(limited).max() <= level.CEILING + 1e-6
    assert limited[is_far] == pytest.approx(sound[is_far])

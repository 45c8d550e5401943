"""The choice of a speaker's best minutes, and the pitch range that the report gives."""

from collections import Counter
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pytest
from signals import RATE, save, tone

import vcprep
from vcprep.dataset.features import save_array
from vcprep.dataset.folder import Dataset
from vcprep.stages.quality.best import best_clips
from vcprep.stages.quality.records import VOICE, FlagRecord, flags_journal, quality_set


@pytest.fixture
def choose(tmp_path):
    """Store clips of 6 s, given as {kind: (how many, what sets them apart)}, and count the chosen of each kind."""

    def stored(name, digest, snr_db=30, flags=(), hz=200, sound=0, frames=100, cleaned=None):
        voice = np.random.default_rng(int(digest, 16)).normal(sound, 1, (frames, 25))
        voice[:, -1] = np.log(hz)
        save_array(quality_set(tmp_path).path(digest, VOICE), voice.astype(np.float16))
        flags_journal(Dataset(tmp_path)).append([FlagRecord(name, digest, list(flags), snr_db, 16000, None)])
        return SimpleNamespace(id=name, digest=digest, duration=6.0, cleaned=cleaned, voice_in_doubt=None)

    def choose(minutes, **kinds):
        Dataset.create(tmp_path)
        rows = [(f"{kind}-{n}", about) for kind, (number, about) in kinds.items() for n in range(number)]
        clips = [stored(name, f"{index:020x}", **about) for index, (name, about) in enumerate(rows)]
        chosen = best_clips(Dataset(tmp_path), clips, minutes)
        assert best_clips(Dataset(tmp_path), clips[::-1], minutes) == chosen
        return Counter(name.split("-")[0] for name in chosen)

    return choose


@pytest.mark.parametrize(("minutes", "clips"), [(0.05, 0), (0.59, 5), (0.6, 6), (5, 10)])
def test_the_minutes_are_filled_and_never_exceeded(choose, minutes, clips):
    assert choose(minutes, plain=(10, {})).total() == clips


@pytest.mark.parametrize(
    "fault", [{"snr_db": 35}, {"flags": ["clipped"], "snr_db": 45}, {"cleaned": ["denoised"], "snr_db": 60}]
)
def test_variety_does_not_make_up_for_a_fault(choose, fault):
    assert choose(1, clean=(12, {"snr_db": 45}), faulty=(12, fault | {"hz": 400, "sound": 2})) == {"clean": 10}


def test_with_too_few_clean_clips_all_are_kept_and_noise_comes_before_another_speaker(choose):
    kinds = {"clean": (6, {}), "noisy": (9, {"snr_db": 10, "flags": ["noisy"], "hz": 300})}
    assert choose(1, **kinds, guest=(9, {"flags": ["other-speaker"]})) == {"clean": 6, "noisy": 4}


@pytest.mark.parametrize(("rare", "least"), [({"hz": 400}, 2), ({"sound": 3}, 1)])
def test_rare_notes_and_sounds_are_kept_though_a_little_less_clean(choose, rare, least):
    assert least <= choose(2, usual=(95, {}), rare=(5, rare | {"snr_db": 29}))["rare"] < 5


def test_whispers_have_no_voiced_frames_and_are_chosen_all_the_same(choose):
    assert choose(0.5, whisper=(9, {"frames": 0})) == {"whisper": 5}


def test_the_report_gives_the_pitch_range_of_the_kept_clips(tmp_path):
    raw, out = tmp_path / "raw", tmp_path / "out"
    for hz in (110, 220, 330):
        save(raw / f"{hz}.wav", tone(hz, 2, harmonics=5))
    vcprep.slice(raw, out, sample_rate=RATE)
    report = vcprep.report(out)
    covered = asdict(report)["speakers"][0]["pitch_range"]
    assert (covered["low_hz"], covered["high_hz"]) == pytest.approx((110, 330), rel=0.02)
    assert "Hz (A2 to E4)" in str(report)
    vcprep.exclude(out, [clip.id for clip in Dataset(out).clips() if clip.source == "330.wav"])
    assert "Hz (A2 to A3)" in str(vcprep.report(out))

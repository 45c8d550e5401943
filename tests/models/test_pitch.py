import numpy as np
import pytest
from signals import RATE, manifest, save, talk, tone

import vcprep
from vcprep.dataset.folder import Dataset
from vcprep.models import pitch, swiftf0
from vcprep.stages.features.records import pitch_set


@pytest.mark.parametrize(("rate", "level"), [(16000, 0.2), (44100, 0.002), (48000, 2e-5)])
def test_pitch_follows_a_glide_at_any_level(rate, level):
    audio = np.concatenate([np.zeros(rate), tone(np.geomspace(100, 400, 2 * rate), 2, rate, level, harmonics=6)])
    times_s, f0_hz = vcprep.track_pitch(audio, rate)
    sounding = (times_s > 1.05) & (times_s < 2.95)
    assert np.abs(1200 * np.log2(f0_hz[sounding] / (100 * 2 ** (times_s[sounding] - 1)))).max() < 30
    assert not f0_hz[times_s < 0.9].any()


@pytest.mark.heavy
def test_pyin_agrees():
    assert np.median(pitch.track(tone(220, 1, harmonics=4).astype(np.float32), "pyin")) == pytest.approx(220, abs=2)


def mains(hz, seconds, harmonics):
    sound = tone(hz + 0.07, seconds, harmonics=harmonics)
    return sound / sound.std()


@pytest.mark.parametrize("harmonics", [1, 7, 38])
@pytest.mark.parametrize(("voice_hz", "mains_hz"), [(229, 50), (120, 60), (62, 50), (62, 60)])
def test_the_pitch_is_the_voices_and_not_the_hums(voice_hz, mains_hz, harmonics):
    voice = talk(30, hz=voice_hz)[0]
    clean, humming = (
        vcprep.track_pitch(each, RATE)[1] for each in (voice, voice + mains(mains_hz, 30, harmonics) * voice.std() / 10)
    )
    assert np.median(clean[clean > 0]) == pytest.approx(voice_hz, rel=0.06)
    assert np.mean(np.abs(humming[clean > 0] / clean[clean > 0] - 1) < 0.03) > 0.9
    assert np.mean((humming > 0) & (clean == 0)) < 0.05


@pytest.mark.parametrize("hz", [50, 60, 100, 120])
def test_a_note_at_the_pitch_of_the_mains_survives(hz):
    f0_hz = vcprep.track_pitch(np.pad(tone(hz, 3, harmonics=20), 8000), RATE)[1]
    assert np.mean(np.abs(f0_hz / hz - 1) < 0.03) > 0.7


def test_stored_pitch_is_carried_over_unless_its_clip_has_hum(tmp_path):
    voice = talk(8, hz=229)[0]
    save(tmp_path / "raw/clean.wav", voice)
    save(tmp_path / "raw/hum.wav", voice + mains(50, 8, 7) * voice.std() / 10)
    vcprep.slice(tmp_path / "raw", out := tmp_path / "out")
    older = pitch_set(dataset := Dataset(out), version=1)
    wrong = np.full(500, 50, np.float32)
    older.journal.append([older.save(clip.digest, wrong, **vars(pitch.statistics(wrong))) for clip in dataset.clips()])
    assert vcprep.features(out, only="pitch").pitch_computed == 1
    assert [row["pitch_median_hz"] for row in manifest(out)] == pytest.approx([50, 229], rel=0.1)


@pytest.mark.parametrize("samples", [100, 700, *(256 * frames for frames in (16, 17, 18, 101, 648, 649, 750))])
@pytest.mark.parametrize(("is_known", "has_avx512"), [(True, True), (True, False), (False, False)])
def test_the_faster_network_gives_what_swiftf0_itself_does(samples, is_known, has_avx512, monkeypatch):
    from swift_f0 import SwiftF0

    monkeypatch.setattr(swiftf0, "_has_avx512", lambda: has_avx512)
    if not is_known:
        monkeypatch.setattr(swiftf0, "_KNOWN_SHA256", "of another release")
    detector = swiftf0._detector.__wrapped__()
    assert isinstance(detector, swiftf0._Detector) == is_known
    # With a noise floor: in a band that holds nothing, both fronts take the logarithm of their own rounding errors.
    mono = 3 * talk(13, 16000)[0][9000:][:samples].astype(np.float32)
    mono[64000:80000] = 0
    (pitch_hz, confidence), expected = detector(mono), SwiftF0(threads=1).detect(mono, 16000)
    assert confidence == pytest.approx(expected.confidence, abs=2e-4)
    assert pitch_hz[confidence > 0.5] == pytest.approx(expected.pitch_hz[confidence > 0.5], rel=1e-4)

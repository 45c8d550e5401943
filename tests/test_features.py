import shutil

import numpy as np
import pytest
import torch
import transformers
from signals import manifest, phrase, tone

import vcprep
from vcprep import VcprepError
from vcprep.extraction import pitch
from vcprep.extraction.encoder import Encoder
from vcprep.extraction.hub import find_encoder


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


def test_the_manifest_has_each_clips_pitch(dataset):
    for row in manifest(dataset):
        assert row["pitch_mean_hz"] == pytest.approx({"ann": 220, "bob": 110}[row["speaker"]], rel=0.08)
        assert 1 < row["pitch_spread_semitones"] < 3


@pytest.mark.parametrize("family", ["tiny_whisper", "tiny_hubert"])
def test_a_clips_features_do_not_depend_on_its_batch(request, family):
    encoder = Encoder(find_encoder(str(request.getfixturevalue(family))), "cpu")
    clips = [phrase(seconds, seed=1).astype(np.float32) for seconds in (0.5, 3, 31)]
    for clip, batched in zip(clips, encoder.encode(clips), strict=True):
        assert len(batched) == (len(clip) - (400 if "hubert" in family else 0)) // 320 + 1
        assert batched.astype(float) == pytest.approx(encoder.encode([clip])[0].astype(float), abs=0.01)


def test_hubert_features_are_those_that_other_trainers_compute(tiny_hubert):
    clip = phrase(2).astype(np.float32)
    expected = transformers.HubertModel.from_pretrained(tiny_hubert)(torch.from_numpy(clip)[None]).last_hidden_state[0]
    (found,) = Encoder(find_encoder(str(tiny_hubert), last_layer=True), "cpu").encode([clip])
    assert np.abs(found - expected.detach().numpy()).max() < 0.005


def test_a_failed_download_says_what_to_do(monkeypatch):
    def offline(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    with pytest.raises(VcprepError, match="--encoder FOLDER"):
        find_encoder("nobody/nothing")


def test_a_users_pickled_weights_are_not_opened(tiny_hubert, tmp_path):
    shutil.copy(tiny_hubert / "config.json", tmp_path)
    (tmp_path / "pytorch_model.bin").write_bytes(b"anything")
    with pytest.raises(VcprepError, match="pickle"):
        find_encoder(str(tmp_path))


def test_a_truncated_feature_file_is_made_again(dataset):
    path = next(dataset.glob("features/pitch-*/*/*.npy"))
    whole = path.read_bytes()
    path.write_bytes(whole[:200])
    assert vcprep.features(dataset, only="pitch").pitch_computed == 1
    assert path.read_bytes() == whole

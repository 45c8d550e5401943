import shutil

import numpy as np
import pytest
import torch
import transformers
from dispatch import Counts
from machines import T4
from signals import manifest, phrase, tone

import vcprep
from vcprep import VcprepError, files
from vcprep.dataset.folder import Dataset
from vcprep.extraction import pitch
from vcprep.extraction.encoder import Encoder
from vcprep.extraction.hub import find_encoder
from vcprep.machine.devices import Device
from vcprep.parallel.executor import Workers
from vcprep.voice.preparation import prepare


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
    encoder = Encoder(find_encoder(str(request.getfixturevalue(family))), "cpu", batched=True)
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


def spy_on_batches(monkeypatch, answer=lambda encoder, clips, contents: contents):
    seen, encode_batch = [], Encoder.encode_batch

    def spy(encoder, clips):
        seen.append([len(clip) // 16000 for clip in clips])
        return answer(encoder, clips, encode_batch(encoder, clips))

    monkeypatch.setattr(Encoder, "encode_batch", spy)
    return seen


def test_a_card_gets_batches_of_like_length_and_is_waited_for_only_at_the_end(tiny_whisper, monkeypatch):
    monkeypatch.setattr("vcprep.extraction.encoder._BATCH_S", 10)
    encoder, seen = Encoder(find_encoder(str(tiny_whisper)), "meta", batched=True), spy_on_batches(monkeypatch)
    with Counts() as counts:
        found = encoder.encode([np.zeros(16000 * seconds, np.float32) for seconds in (1, 5, 2, 4, 1)])
    assert seen == [[5, 4], [2, 1, 1]]
    assert [len(content) for content in found] == [51, 251, 101, 201, 51]
    assert counts.waits == 2  # the features, and whether they are finite


def test_batches_shrink_when_memory_runs_out_and_overflow_ends_half_precision(tiny_whisper, monkeypatch):
    def small_card(encoder, clips, contents):
        if len(clips) > 1:
            raise RuntimeError("MPS backend out of memory")
        return [content * torch.inf if torch.is_autocast_enabled("cpu") else content for content in contents]

    source, clips = find_encoder(str(tiny_whisper)), [phrase(1, seed=seed).astype(np.float32) for seed in range(2)]
    expected = Encoder(source, "cpu").encode(clips)
    spy_on_batches(monkeypatch, small_card)
    assert np.array_equal(Encoder(source, "cpu", half=True, batched=True).encode(clips), expected)


def test_cores_that_feed_a_card_give_what_cores_alone_do(dataset, tiny_whisper, tmp_path):
    def contents(root, device):
        opened = Dataset(root)
        stores = prepare(opened, opened.clips(), find_encoder(str(tiny_whisper)), 1, Workers(1), lambda: device)
        return np.concatenate([store.load(clip.digest) for store in stores.contents for clip in opened.clips()])

    on_card = contents(shutil.copytree(dataset, tmp_path / "copy"), Device("cpu", ((0, T4),), "A stand-in for a card."))
    error = np.abs(on_card - contents(dataset, Device("cpu", (), ""))).astype(float)
    assert 0 < error.mean() < 0.01


def test_an_encoder_is_known_by_its_weights_however_they_are_stored(tiny_whisper, tmp_path):
    def key(name, tuned=None, **options):
        model = transformers.WhisperModel.from_pretrained(tiny_whisper)
        if tuned:
            model.get_parameter(tuned).data += 0.01
        model.save_pretrained(tmp_path / name, **options)
        return find_encoder(str(tmp_path / name)).key

    shards = {"max_shard_size": "100KB"}
    same = {key("whole"), key("shards", **shards), key("decoder", "decoder.layers.0.fc1.weight")}
    others = {key("a", "encoder.layers.0.fc1.bias"), key("b", "encoder.layers.1.fc1.weight", **shards)}
    assert (len(same), len(same | others)) == (1, 3)
    next(tmp_path.glob("shards/model-*")).unlink()
    with pytest.raises(VcprepError, match="incomplete"):
        find_encoder(str(tmp_path / "shards"))


def test_features_under_an_encoders_coarse_key_are_kept(dataset, tiny_whisper):
    vcprep.features(dataset, encoder=tiny_whisper, device="cpu")
    source, choices = find_encoder(str(tiny_whisper)), files.read_json(dataset / "records/choices.json")
    (dataset / f"features/content-{source.key}-1").rename(dataset / f"features/content-{source.coarse_key}-1")
    del choices["encoder_key"]
    files.write_json(dataset / "records/choices.json", choices)
    assert vcprep.features(dataset, device="cpu").content_computed == 0

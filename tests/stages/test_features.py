import shutil
from dataclasses import replace

import numpy as np
import pytest
from machines import T4
from signals import contents, manifest

import vcprep
from vcprep.dataset.folder import Dataset
from vcprep.models.hub import find_encoder
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.machine.devices import Device
from vcprep.runtime.parallel.workers import Workers
from vcprep.stages.features import precision
from vcprep.voice.training.preparation import prepare, training_features
from vcprep.voice.vocoder import NEWEST


def test_the_manifest_has_each_clips_pitch(dataset):
    for row in manifest(dataset):
        assert row["pitch_mean_hz"] == pytest.approx({"ann": 220, "bob": 110}[row["speaker"]], rel=0.08)
        assert 1 < row["pitch_spread_semitones"] < 3


def test_a_truncated_feature_file_is_made_again(dataset):
    path = next(dataset.glob("features/pitch-*/*/*.npy"))
    whole = path.read_bytes()
    path.write_bytes(whole[:200])
    assert vcprep.features(dataset, only="pitch").pitch_computed == 1
    assert path.read_bytes() == whole


def test_cores_that_feed_a_card_give_what_cores_alone_do(dataset, tiny_whisper, tmp_path):
    def made(root, device):
        opened = Dataset(root)
        encoder = replace(find_encoder(Context(), str(tiny_whisper)), precision="fp16")
        stores, context = (
            training_features(opened, encoder, 1, NEWEST),
            Context(workers=Workers(1), device=lambda: device),
        )
        prepare(context, opened, encoder, stores, {clip.digest: 2 for clip in opened.clips()})
        return np.concatenate([store.load(clip.digest) for store in stores.contents for clip in opened.clips()])

    on_card = made(shutil.copytree(dataset, tmp_path / "copy"), Device("cpu", ((0, T4),), "A stand-in for a card."))
    error = np.abs(on_card - made(dataset, Device("cpu", (), ""))).astype(float)
    assert 0 < error.mean() < 0.01


def test_features_under_an_encoders_coarse_key_are_kept(dataset, tiny_whisper):
    vcprep.features(dataset, encoder=tiny_whisper, device="cpu", precision="fp32")
    source, choices = find_encoder(Context(), str(tiny_whisper)), files.read_json(dataset / "records/choices.json")
    (dataset / f"features/content-{source.key}-1").rename(dataset / f"features/content-{source.coarse_key}-1")
    del choices["encoder_key"], choices["exact_features"]
    files.write_json(dataset / "records/choices.json", choices)
    assert vcprep.features(dataset, device="cpu").content_computed == 0


def test_features_are_filed_under_their_precision_and_those_that_exist_are_kept(dataset, tiny_whisper, monkeypatch):
    def made(fastest, **options):
        monkeypatch.setattr(precision, "_remembered", lambda: fastest)
        count = vcprep.features(dataset, only="content", encoder=tiny_whisper, device="cpu", **options).content_computed
        return bool(count), sorted("-bf16-" in path.name for path in dataset.glob("features/content-*"))

    for folder in dataset.glob("features/content-*"):
        shutil.rmtree(folder)
    assert made("bf16") == (True, [True])
    assert made("fp32") == (False, [True])
    assert made("bf16", precision="fp32") == (True, [False, True])
    shutil.rmtree(next(path for path in dataset.glob("features/content-*") if "-bf16-" not in path.name))
    assert made("bf16") == (True, [False, True])  # the dataset keeps what was asked for


def test_threads_that_share_an_encoder_give_the_same_bytes(dataset, tiny_hubert, tmp_path):
    for root, jobs in ((shutil.copytree(dataset, tmp_path / "copy"), 1), (dataset, 3)):
        vcprep.features(root, only="content", encoder=tiny_hubert, device="cpu", jobs=jobs)
    one, three = (contents(root, "features/content-hubert*/*/*.npy") for root in (tmp_path / "copy", dataset))
    assert one == three != {}

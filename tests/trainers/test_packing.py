"""What a pack holds, what it must not hold, and that it converts by itself."""

import io
import json
import shutil
import zipfile

import faiss
import fake_trainers
import numpy as np
import pytest
import torch
from signals import phrase, save

import vcprep
from vcprep import VcprepError


def unpacked(result):
    with zipfile.ZipFile(result.path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_an_applio_pack_has_an_index_of_its_features_and_nothing_private(train, dataset, home, tiny_hubert, tmp_path):
    fake_trainers.save_model("applio", train("applio 3.6.4").model, author="Private Person", model_name=str(dataset))
    held = unpacked(vcprep.pack(dataset, tmp_path / "ann.zip", consent="Ann agreed to covers."))
    assert set(held) == {"ann.pth", "ann.index", "sample.wav", "README.txt", "vcprep.json"}
    for secret in (b"Private Person", tmp_path.name.encode(), tiny_hubert.name.encode()):
        assert not [name for name, data in held.items() if secret in data]
    model = torch.load(io.BytesIO(held["ann.pth"]), weights_only=True)
    assert (len(model["config"]), model["version"], model["f0"], model["sr"]) == (18, "v2", 1, "40k")
    assert {name: each.dtype for name, each in model["weight"].items() if "emb_phone" not in name} == {
        "emb_g.weight": torch.float16
    }
    features = [np.load(path) for path in home.glob("logs/me/extracted/*.npy")]
    index = faiss.deserialize_index(np.frombuffer(held["ann.index"], np.uint8))
    assert index.ntotal == sum(map(len, features))
    assert index.search(features[0][:5], 1)[0].max() < 1e-3
    speakers = json.loads(held["vcprep.json"])["speakers"]
    assert [speakers[name]["median_hz"] for name in ("ann", "bob")] == pytest.approx([220, 110], rel=0.08)
    for words in ("0.4 minutes", "40000 Hz", "Consent: Ann agreed to covers.", "FOR TESTING ONLY"):
        assert words in held["README.txt"].decode()


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("kind", "names"), [("so-vits-svc-fork", {"G_ann.pth", "config.json"}), ("ddsp-svc", {"ann.pt", "config.yaml"})]
)
def test_a_pack_has_its_config_and_no_optimiser(train, dataset, tmp_path, kind, names):
    fake_trainers.save_model(kind, train(kind).model)
    held = unpacked(vcprep.pack(dataset, tmp_path / "ann.zip"))
    assert names < set(held)
    assert not torch.load(io.BytesIO(held[next(name for name in names if ".pt" in name)])).get("optimizer")


@pytest.mark.heavy
def test_a_built_in_pack_converts_as_its_dataset_did(ready, tiny_whisper, tmp_path):
    vcprep.train(ready, max_steps=2)
    line = save(tmp_path / "line.wav", phrase(1))
    vcprep.convert(ready, line, tmp_path / "before.wav", speaker="bob")
    result = vcprep.pack(ready, tmp_path / "us.zip")
    assert not [name for name, data in unpacked(result).items() if tiny_whisper.name.encode() in data]
    shutil.rmtree(ready)
    vcprep.convert(result.path, line, tmp_path / "after.wav", speaker="bob", encoder=tiny_whisper)
    assert (tmp_path / "after.wav").read_bytes() == (tmp_path / "before.wav").read_bytes()


def test_without_a_model_or_a_zips_name_nothing_is_written(dataset, tmp_path):
    with pytest.raises(VcprepError, match="no built-in model yet"):
        vcprep.pack(dataset, tmp_path / "ann.zip")
    with pytest.raises(VcprepError, match=r"ends in \.zip"):
        vcprep.pack(dataset, tmp_path / "ann.pth")
    assert not list(tmp_path.glob("ann*"))

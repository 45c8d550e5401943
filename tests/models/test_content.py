import shutil
from functools import reduce
from importlib import resources

import librosa
import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch
import transformers
from dispatch import Counts
from signals import phrase

from vcprep import VcprepError
from vcprep.audio.spectra import slaney_filters
from vcprep.audio.wav import resample
from vcprep.models.content import Encoder
from vcprep.models.encoders import int8
from vcprep.models.hub import find_encoder
from vcprep.runtime.context import Context


@pytest.mark.parametrize("family", ["tiny_whisper", "tiny_hubert"])
def test_a_clips_features_do_not_depend_on_its_batch(request, family):
    encoder = Encoder(find_encoder(Context(), str(request.getfixturevalue(family))), "cpu", batched=True)
    clips = [phrase(seconds, seed=1).astype(np.float32) for seconds in (0.5, 3, 31)]
    for clip, batched in zip(clips, encoder.encode(clips), strict=True):
        assert len(batched) == (len(clip) - (400 if "hubert" in family else 0)) // 320 + 1
        assert batched.astype(float) == pytest.approx(encoder.encode([clip])[0].astype(float), abs=0.01)


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("Hubert", {}),
        ("Wav2Vec2", {"conv_bias": True, "num_conv_pos_embeddings": 7}),
        ("Hubert", {"feat_extract_norm": "layer", "do_stable_layer_norm": True}),
        ("WavLM", {}),
    ],
)
@pytest.mark.parametrize("pickled", [False, True])
def test_features_are_those_that_other_trainers_compute(tmp_path, kind, changes, pickled):
    torch.manual_seed(0)
    sizes = {"hidden_size": 96, "num_hidden_layers": 3, "intermediate_size": 64, "conv_dim": [32] * 7}
    sizes["num_conv_pos_embedding_groups"] = 6  # wide enough for bf16
    model = getattr(transformers, f"{kind}Model")(getattr(transformers, f"{kind}Config")(**sizes | changes)).eval()
    for parameter in model.parameters():  # so that no norm is the identity, and no bias zero
        parameter.data += 0.03 * torch.randn_like(parameter)
    model.save_pretrained(tmp_path)
    if pickled:  # as ContentVec is published
        (tmp_path / "model.safetensors").unlink()
        old = {"parametrizations.weight.original0": "weight_g", "parametrizations.weight.original1": "weight_v"}
        state = {reduce(lambda n, pair: n.replace(*pair), old.items(), k): v for k, v in model.state_dict().items()}
        torch.save(state, tmp_path / "pytorch_model.bin")
    clip, source = phrase(4).astype(np.float32), find_encoder(Context(), str(tmp_path), last_layer=True, trusted=True)
    expected = model(torch.from_numpy(clip)[None]).last_hidden_state[0].detach()
    exact, quick = (torch.tensor(Encoder(source, "cpu", each).encode([clip])[0]).float() for each in ("fp32", "bf16"))
    assert (exact - expected).abs().max() < 0.005
    assert 0.99 < torch.cosine_similarity(quick, expected).mean() < 1 - 1e-6


def test_a_narrow_encoder_ignores_bf16_which_some_cpus_convolve_wrongly(tmp_path):
    config = transformers.HubertConfig(hidden_size=96, num_hidden_layers=1, intermediate_size=32, conv_dim=[16] * 7)
    transformers.HubertModel(config).save_pretrained(tmp_path)
    source, clips = find_encoder(Context(), str(tmp_path)), [phrase(1).astype(np.float32)]
    assert np.array_equal(*(Encoder(source, "cpu", each).encode(clips) for each in ("fp32", "bf16")))


@pytest.mark.skipif(not int8.works(), reason="this torch has no int8 products")
def test_int8_bears_channels_that_are_far_larger_than_the_rest():
    torch.manual_seed(0)
    weight, bias, rows = torch.randn(64, 256), torch.randn(64), torch.randn(1, 50, 256)
    rows[..., 3] += 300
    rows[..., 9] *= 30
    expected, found = torch.nn.functional.linear(rows, weight, bias), int8.QuantizedLinear(weight, bias)(rows)
    assert 0 < (found - expected).norm() < 0.03 * (expected - expected.mean(1)).norm()


@pytest.mark.heavy
@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_a_lower_precision_keeps_a_real_encoders_features(monkeypatch, precision):
    monkeypatch.delenv("VCPREP_OFFLINE")
    source = find_encoder(Context(), "facebook/wav2vec2-base-960h", last_layer=True)
    with resources.files("vcprep").joinpath("demo.opus").open("rb") as file:
        audio, rate = soundfile.read(file, dtype="float32")
    clip = resample(audio[: 9 * rate], rate, 16000)
    expected = transformers.AutoModel.from_pretrained(source.folder)(torch.from_numpy(clip)[None]).last_hidden_state[0]
    found = torch.tensor(Encoder(source, "cpu", precision).encode([clip])[0]).float()
    assert torch.cosine_similarity(found, expected).mean() > 0.99


def test_the_mel_filters_are_librosas():
    for rate, fft, count in ((16000, 400, 80), (44100, 2048, 80)):
        expected = librosa.filters.mel(sr=rate, n_fft=fft, n_mels=count)
        assert slaney_filters(rate, fft, count) == pytest.approx(expected, abs=1e-7)


def test_a_missing_tensor_is_named(tiny_whisper, tmp_path):
    stored = safetensors.torch.load_file(shutil.copytree(tiny_whisper, tmp_path / "a") / "model.safetensors")
    kept = {name: tensor.clone() for name, tensor in stored.items() if name != "encoder.layers.0.fc1.weight"}
    del stored
    safetensors.torch.save_file(kept, tmp_path / "a/model.safetensors")
    with pytest.raises(VcprepError, match=r"lacks weights such as encoder\.layers\.0\.fc1\.weight"):
        Encoder(find_encoder(Context(), str(tmp_path / "a")), "cpu")


def test_a_users_pickled_weights_are_not_opened(tiny_hubert, tmp_path):
    shutil.copy(tiny_hubert / "config.json", tmp_path)
    (tmp_path / "pytorch_model.bin").write_bytes(b"anything")
    with pytest.raises(VcprepError, match="pickle"):
        find_encoder(Context(), str(tmp_path))


def spy_on_batches(monkeypatch, answer=lambda encoder, clips, contents: contents):
    seen, encode_batch = [], Encoder.encode_batch

    def spy(encoder, clips):
        seen.append([len(clip) // 16000 for clip in clips])
        return answer(encoder, clips, encode_batch(encoder, clips))

    monkeypatch.setattr(Encoder, "encode_batch", spy)
    return seen


def test_a_card_gets_batches_of_like_length_and_is_waited_for_only_at_the_end(tiny_whisper, monkeypatch):
    monkeypatch.setattr("vcprep.models.content._BATCH_S", 10)
    encoder, seen = (
        Encoder(find_encoder(Context(), str(tiny_whisper)), "meta", batched=True),
        spy_on_batches(monkeypatch),
    )
    with Counts() as counts:
        found = encoder.encode([np.zeros(16000 * seconds, np.float32) for seconds in (1, 5, 2, 4, 1)])
    assert seen == [[5, 4], [2, 1, 1]]
    assert [len(content) for content in found] == [51, 251, 101, 201, 51]
    assert counts.waits == 2  # the features, and whether they are finite


def test_batches_shrink_when_memory_runs_out_and_overflow_ends_half_precision(tiny_whisper, monkeypatch):
    def small_card(encoder, clips, contents):
        if len(clips) > 1:
            raise RuntimeError("MPS backend out of memory")
        return [content * torch.inf if encoder.precision == "fp16" else content for content in contents]

    source, clips = (
        find_encoder(Context(), str(tiny_whisper)),
        [phrase(1, seed=seed).astype(np.float32) for seed in range(2)],
    )
    expected = Encoder(source, "cpu").encode(clips)
    spy_on_batches(monkeypatch, small_card)
    assert np.array_equal(Encoder(source, "cpu", "fp16", batched=True).encode(clips), expected)


def test_an_encoder_is_known_by_its_weights_however_they_are_stored(tiny_whisper, tmp_path):
    def key(name, tuned=None, **options):
        model = transformers.WhisperModel.from_pretrained(tiny_whisper)
        if tuned:
            model.get_parameter(tuned).data += 0.01
        model.save_pretrained(tmp_path / name, **options)
        return find_encoder(Context(), str(tmp_path / name)).key

    shards = {"max_shard_size": "100KB"}
    same = {key("whole"), key("shards", **shards), key("decoder", "decoder.layers.0.fc1.weight")}
    others = {key("a", "encoder.layers.0.fc1.bias"), key("b", "encoder.layers.1.fc1.weight", **shards)}
    assert (len(same), len(same | others)) == (1, 3)
    next(tmp_path.glob("shards/model-*")).unlink()
    with pytest.raises(VcprepError, match="incomplete"):
        find_encoder(Context(), str(tmp_path / "shards"))


def test_the_short_whisper_pass_is_transformers_own(tiny_whisper, monkeypatch):
    source, clip = find_encoder(Context(), str(tiny_whisper)), phrase(3).astype(np.float32)
    mel = transformers.WhisperFeatureExtractor()(clip, sampling_rate=16000, return_tensors="pt").input_features
    with torch.no_grad():
        states = transformers.WhisperModel.from_pretrained(tiny_whisper).encoder(mel, output_hidden_states=True)
    layers = [torch.nn.functional.layer_norm(states.hidden_states[n][0, :151], [source.width]) for n in source.layers]
    # With its tail of silence drawn out to Transformers' 30 s, no difference is left but fp16's.
    monkeypatch.setattr("vcprep.models.encoders.whisper.TAIL_FRAMES", 1500 - 151)
    assert np.abs(Encoder(source, "cpu").encode([clip])[0] - torch.cat(layers, 1).numpy()).max() < 0.005

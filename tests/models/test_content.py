import shutil

import numpy as np
import pytest
import torch
import transformers
from dispatch import Counts
from signals import phrase

from vcprep import VcprepError
from vcprep.models.content import Encoder
from vcprep.models.download import download
from vcprep.models.hub import find_encoder
from vcprep.runtime.context import Context


@pytest.mark.parametrize("family", ["tiny_whisper", "tiny_hubert"])
def test_a_clips_features_do_not_depend_on_its_batch(request, family):
    encoder = Encoder(find_encoder(Context(), str(request.getfixturevalue(family))), "cpu", batched=True)
    clips = [phrase(seconds, seed=1).astype(np.float32) for seconds in (0.5, 3, 31)]
    for clip, batched in zip(clips, encoder.encode(clips), strict=True):
        assert len(batched) == (len(clip) - (400 if "hubert" in family else 0)) // 320 + 1
        assert batched.astype(float) == pytest.approx(encoder.encode([clip])[0].astype(float), abs=0.01)


def test_hubert_features_are_those_that_other_trainers_compute(tiny_hubert):
    clip = phrase(2).astype(np.float32)
    expected = transformers.HubertModel.from_pretrained(tiny_hubert)(torch.from_numpy(clip)[None]).last_hidden_state[0]
    (found,) = Encoder(find_encoder(Context(), str(tiny_hubert), last_layer=True), "cpu").encode([clip])
    assert np.abs(found - expected.detach().numpy()).max() < 0.005


def test_a_failed_download_says_what_to_do(monkeypatch):
    def offline(*arguments, **options):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    with pytest.raises(VcprepError, match="--encoder FOLDER"):
        find_encoder(Context(), "nobody/nothing")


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
        return [content * torch.inf if torch.is_autocast_enabled("cpu") else content for content in contents]

    source, clips = (
        find_encoder(Context(), str(tiny_whisper)),
        [phrase(1, seed=seed).astype(np.float32) for seed in range(2)],
    )
    expected = Encoder(source, "cpu").encode(clips)
    spy_on_batches(monkeypatch, small_card)
    assert np.array_equal(Encoder(source, "cpu", half=True, batched=True).encode(clips), expected)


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
    monkeypatch.setattr("vcprep.models.content._WHISPER_TAIL_FRAMES", 1500 - 151)
    assert np.abs(Encoder(source, "cpu").encode([clip])[0] - torch.cat(layers, 1).numpy()).max() < 0.005


def test_a_download_reports_as_events_and_prints_nothing(monkeypatch, capfd, tmp_path):
    def hub(name, tqdm_class, **options):
        bar = tqdm_class(total=0, unit="B", name="hub")
        bar.total += 100
        bar.update(100)
        bar.close()
        return tmp_path

    monkeypatch.setattr("huggingface_hub.snapshot_download", hub)
    events = []
    assert download(Context(on_event=events.append), "some/model", ["*"]) == tmp_path
    assert (events[-1].done, events[-1].total, capfd.readouterr()) == (100, 100, ("", ""))

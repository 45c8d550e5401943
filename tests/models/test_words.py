"""Whisper itself, and the cuts that its words choose."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from signals import manifest, save, tone

import vcprep
from vcprep.dataset.folder import Dataset
from vcprep.models.words.source import SMALL, TURBO, default_model, find_whisper
from vcprep.models.words.timing import Transcription, token_starts
from vcprep.runtime.context import Context
from vcprep.runtime.machine.devices import Device
from vcprep.runtime.machine.record import Gpu
from vcprep.stages.cut.planner import Stop, plan_clips
from vcprep.stages.cut.vad import Activity
from vcprep.stages.transcripts.omissions import find_omissions
from vcprep.stages.transcripts.records import words_set
from vcprep.stages.transcripts.stage import ensure_words


def demo(seconds):
    audio, rate = soundfile.read(Path(vcprep.__file__).with_name("demo.opus"), dtype="float32")
    return soxr.resample(audio[: seconds * rate], rate, 16000)


def test_tokens_begin_where_the_attention_moves_on():
    starts, attention = [0, 7, 9, 30], np.random.default_rng(0).uniform(0, 0.05, (4, 3, 40))
    for token, (start, stop) in enumerate(zip(starts, [*starts[1:], 40], strict=True)):
        attention[token, :, start:stop] += 1
    assert token_starts(attention).tolist() == starts


def test_stops_choose_among_real_pauses_and_make_none():
    runs = np.array([[0, 400, -20], [440, 700, -20], [780, 1300, -20]], float)
    activity = Activity(runs, np.column_stack([np.arange(10, 1300, 20), np.full(65, 90.0)]))

    def first_cut(*stops):
        return plan_clips(activity, 1300, 1000, stops=stops)[0][1]

    assert (first_cut(), first_cut(Stop(370, 410, True)), first_cut(Stop(540, 580, True))) == (730, 420, 730)


@pytest.mark.parametrize("name", ["base", "whisper-base", "openai/whisper-base"])
def test_a_folder_that_is_only_called_like_a_model_is_passed_over(whisper, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path(name).mkdir(parents=True)
    assert find_whisper(Context(), name) == whisper
    with pytest.raises(vcprep.VcprepError, match="not a Whisper model"):
        find_whisper(Context(), f"./{name}")


@pytest.mark.parametrize(
    ("card", "free_gb", "generation", "model"),
    [("RTX 3050", 3.6, "8.6", TURBO), ("GTX 1650", 3.6, "7.5", SMALL), ("GTX 1080", 7.5, "6.1", TURBO)],
)
def test_turbo_needs_twice_the_room_in_fp32(card, free_gb, generation, model):
    assert default_model(Device("cuda", ((0, Gpu("nvidia", card, 8, free_gb, generation)),), ""), 2**34) == model


def test_a_batch_that_was_too_large_is_not_tried_again(whisper, monkeypatch):
    from vcprep.models.words.recogniser import Recogniser

    def with_room_for_two(sounds, *_):
        sizes.append(len(sounds))
        if len(sounds) > 2:
            raise MemoryError
        return sounds

    recogniser, sizes = Recogniser(whisper, "cpu"), []
    monkeypatch.setattr(recogniser, "_transcribe_with_retry", with_room_for_two)
    assert [recogniser.transcribe([*range(8)], "en") for _ in range(2)] == [[*range(8)]] * 2
    assert sizes == [8, 4, *[2] * 8]


def test_speech_that_the_words_leave_out_is_found(whisper):
    from vcprep.models.words.recogniser import Recogniser

    recogniser, sound = Recogniser(whisper, "cpu"), demo(7)
    (whole,) = recogniser.transcribe([sound], "en")
    half = len(whole.words) // 2
    cut = Transcription(whole.words[:half], whole.times_s[:half], -0.1, 0, whole.languages, False, whole.scores[:half])
    assert find_omissions(recogniser, [sound, sound], [whole, cut], "en") == {1}


@pytest.mark.heavy
def test_it_hears_what_transformers_hears(whisper):
    import transformers

    from vcprep.models.words.recogniser import Recogniser

    sounds = [demo(27), demo(5)]
    model = transformers.WhisperForConditionalGeneration.from_pretrained(whisper.folder)
    features = transformers.WhisperFeatureExtractor()(sounds[0], sampling_rate=16000, return_tensors="pt")
    tokens = model.generate(features.input_features, language="en", task="transcribe")[0].tolist()
    recogniser = Recogniser(whisper, "cpu")
    long, short = recogniser.transcribe(sounds, None)
    spelt = "".join(recogniser._pieces.get(token, "") for token in tokens if token < model.config.eos_token_id)
    assert "".join(long.words).split() == spelt.replace("\u0120", " ").split()
    assert short.words[:6] == long.words[:6] and long.languages["en"] > 0.9
    assert np.abs(short.times_s[1:6] - long.times_s[1:6]).max() < 0.3


def test_from_recordings_to_a_list(whisper, tmp_path):
    save(tmp_path / "raw/speech.wav", demo(28), 16000)
    save(tmp_path / "raw/music.wav", tone(np.repeat([262, 330, 392, 330], 32000), 8, 16000, harmonics=6), 16000)
    vcprep.slice(tmp_path / "raw", out := tmp_path / "out", sentences=True)
    result, (music, *speech) = vcprep.transcribe(out, model="base"), manifest(out)
    assert "doubtful-text" in music["flags"] and list(result.languages) == ["en"]
    assert all(row["text"][-1] in ".,?!" and row["duration"] <= 10 and not row["flags"] for row in speech[:-1])
    vcprep.tidy(out)
    assert vcprep.transcribe(out).transcribed_now == 0
    assert vcprep.export(out, tmp_path / "ready", to="gpt-sovits").clips == len(speech)
    with pytest.raises(vcprep.VcprepError, match="does not know the language 'xx'"):
        vcprep.transcribe(out, language="xx")
    vcprep.exclude(out, [row["id"] for row in [music, *speech[1:]]])
    assert vcprep.transcribe(out, language="de", jobs=1).languages == {"de": 1}
    vcprep.slice(tmp_path / "raw", out, sentences=False)
    assert "sentences" not in (out / "dataset.json").read_text("utf-8")


@pytest.mark.heavy
def test_a_cards_worker_hears_a_clip_of_over_30_s_to_its_end(whisper, tmp_path):
    save(tmp_path / "raw/speech.wav", np.concatenate([demo(28), demo(8)]), 16000)
    vcprep.slice(tmp_path / "raw", out := tmp_path / "out", max_seconds=40)
    pascal = Gpu("nvidia", "GeForce GTX 1080", 8, 8, "6.1")  # which works in fp32, as a CPU can
    on_card, dataset = Context(device=lambda: Device("cpu", ((0, pascal),), "A stand-in for a card.")), Dataset(out)
    assert ensure_words(on_card, dataset, whisper.name, "en", needs_language=False) == 1
    (heard,) = (store := words_set(dataset.root, whisper.key, "en")).records().values()
    assert "".join(heard.words).lower().count("a small program read them aloud") == 2
    assert store.load(heard.digest)[-1, 1] > 33

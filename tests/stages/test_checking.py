"""Given text is held against the sound."""

import csv
import json
import shutil
import unicodedata
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from signals import manifest, phrase, save
from texts import hear, phrases, subtitles, texts_of

import vcprep
from vcprep.dataset.folder import Dataset
from vcprep.sources.captions import Cue
from vcprep.stages.transcripts import checking
from vcprep.stages.transcripts.choosing import Texts
from vcprep.stages.transcripts.records import DetectedLanguage, Setup, read_setup, write_setup
from vcprep.stages.transcripts.syncing import IN_STEP, STEP_S, by_pauses, by_words

SAID = [
    "The kettle was already on the stove.",
    "Nobody had thought to fill it, though.",
    "So we drank cold milk instead.",
    "Afterwards everyone walked up the hill.",
]
HEARD = [text.lower().replace("kettle", "cattle") for text in SAID]
GERMAN = ["Der Kessel stand schon auf dem Herd.", "Keiner hatte ihn gefüllt.", "Also gab es nur Kakao.", "Dann los."]
GEORGIAN = [
    "დღეს ძალიან კარგი ამინდია.",
    "ჩემი მეგობარი თბილისში ცხოვრობს.",
    "საღამოს ყველანი ერთად ვართ.",
    "ის სწავლობს.",
]


@pytest.fixture(scope="module")
def _both(tmp_path_factory):
    phrases((folder := tmp_path_factory.mktemp("given")) / "raw", 4)
    for n in range(12):
        save(folder / f"wavs/{n:02}.wav", phrase(3, hz=110 + 7 * n))
    return folder


@pytest.fixture
def subtitled(_both, tmp_path):
    def run(texts, shift=lambda time: time, name="a.srt"):
        raw = shutil.copytree(_both / "raw", tmp_path / "raw")
        cues = [(shift(6 * n), shift(6 * n + 3), text) for n, text in enumerate(texts)]
        (raw / name).write_text(subtitles(*cues), "utf-8")
        vcprep.slice(raw, tmp_path / "out")
        return tmp_path / "out"

    return run


@pytest.fixture
def tabled(_both, tmp_path):
    def run(texts):
        with open(tmp_path / "list.csv", "w", encoding="utf-8", newline="") as file:
            rows = [(_both / f"wavs/{n:02}.wav", text) for n, text in enumerate(texts)]
            csv.writer(file).writerows([("path", "sentence"), *rows])
        vcprep.slice(tmp_path / "list.csv", tmp_path / "out")
        return tmp_path / "out"

    return run


def exported(out):
    """The texts, and all that the export said."""
    events = []
    result = vcprep.export(out, out.parent / "ready", to="piper", on_event=events.append)
    lines = (out.parent / "ready/metadata.csv").read_text("utf-8").splitlines()
    return [line.split("|")[-1] for line in lines], " ".join([*(getattr(e, "text", "") for e in events), *result.notes])


@pytest.mark.parametrize(("late_s", "told"), [(0, "4 clips: the given text agrees"), (6, "s late"), (30, "s late")])
def test_subtitles_that_are_late_are_brought_in_step(subtitled, late_s, told):
    hear(out := subtitled(SAID, lambda time: time + late_s), HEARD)
    texts, said = exported(out)
    assert texts == SAID and told in said and ("late" in said) == bool(late_s)


def test_late_subtitles_in_a_language_that_whisper_cannot_write_follow_the_pauses(subtitled):
    hear(out := subtitled(GEORGIAN, lambda time: time + 5), ["lo " * 20] * 4, "ka")
    texts, said = exported(out)
    assert texts == GEORGIAN and "s late" in said and "stands unchecked" in said


@pytest.mark.parametrize("rate", [1, 25 / 23.976, 0.985])
def test_any_offset_and_drift_is_found_by_words_and_by_pauses(rate):
    random = np.random.default_rng(1)
    edges = np.cumsum(np.column_stack([random.uniform(0.4, 1.5, 80), random.uniform(1, 5, 80)])).reshape(-1, 2)
    words = ["".join(random.choice(list("etaoinshrdlu"), 8)) for _ in edges]
    is_speech = np.searchsorted(edges.ravel(), np.arange(0, edges.max(), STEP_S)) % 2 == 1
    heard = [([word], np.array([[start, start + 0.5]])) for word, (start, _) in zip(words, edges, strict=True)]
    shown = (edges + 7) / rate + random.normal(0, 0.1, edges.shape)
    cues = [Cue(*times, word) for times, word in zip(shown, words, strict=True)]
    touching = [cue._replace(end=after.start) for cue, after in pairwise(cues)]
    for offset_s, found in (by_words(cues, heard[::2]), by_pauses(cues, is_speech), by_pauses(touching, is_speech)):
        assert np.abs(offset_s + found * (edges + 7) / rate - edges).max() < 0.5
    right = [Cue(*times, word) for times, word in zip(edges, words, strict=True)]
    assert by_words(right, heard) == by_pauses(right, is_speech) == by_pauses(right, is_speech[::-1]) == IN_STEP


def test_a_translation_gives_way_to_what_was_heard(subtitled):
    hear(out := subtitled(GERMAN), HEARD)
    texts, said = exported(out)
    assert texts == HEARD and "4 clips: the given text is not what is said, so what was heard is used" in said


def test_an_english_translation_of_a_language_that_whisper_is_poor_at_is_left_out(subtitled):
    hear(out := subtitled(SAID), ["dges dzalian kargi amindia da chven"] * 4, "ka", confidence=-1.2)
    with pytest.raises(vcprep.VcprepError, match="4: the text that was given is not what is said"):
        exported(out)


def test_the_sound_overrules_the_language_in_a_files_name(subtitled):
    hear(out := subtitled(SAID, name="a.de.srt"), HEARD)
    assert exported(out)[0] == SAID


def test_only_the_rows_that_are_wrong_are_replaced_in_every_export(tabled, tmp_path):
    hear(out := tabled([SAID[0], SAID[2], "So we drank.", f"{SAID[3]} Please subscribe for more."]), HEARD)
    right = [SAID[0], HEARD[1], HEARD[2], SAID[3]]
    assert exported(out)[0] == right
    vcprep.export(out, tmp_path / "folder", to="audiofolder")
    rows = list(map(json.loads, (tmp_path / "folder/train/metadata.jsonl").read_text("utf-8").splitlines()))
    assert [row["text"] for row in rows] == right and (rows[1]["sentence"], rows[1]["source_sentence"]) == (
        None,
        SAID[2],
    )


def test_a_poor_recogniser_keeps_right_rows_and_still_shows_swapped_ones(tabled):
    heard = ["nes naliyan qarki amindia", "kemi mego bari tmilisi dzovrobs", "sayamos kvelani ertad vant", "lo " * 20]
    hear(out := tabled([*GEORGIAN, GEORGIAN[0]]), [*heard, None], "ka", confidence=-1.2)
    assert [row.get("text_check") for row in manifest(out)] == ["agrees", "agrees", "agrees", "unclear", None]
    assert not any("text_doubt" in row for row in manifest(out))
    vcprep.report(tabled([GEORGIAN[0], GEORGIAN[2], GEORGIAN[1]]))
    assert ["text_doubt" in row for row in manifest(out)[:3]] == [False, True, True]


def test_text_is_not_given_the_language_that_whisper_mistook_it_for(tabled):
    hear(out := tabled(["ჩემი 2 მეგობარი თბილისში ცხოვრობს."]), ["kemi ori mego bari tmilisi"], "la", confidence=-1.2)
    write_setup(
        Dataset(out), Setup(None, "given", speakers={manifest(out)[0]["speaker"]: DetectedLanguage("la", 0.6, 3)})
    )
    assert exported(out)[0] == ["ჩემი ორი მეგობარი თბილისში ცხოვრობს."] and manifest(out)[0]["language"] == "ka"


def test_decomposed_hangul_reaches_the_list_as_syllables(tabled):
    said = "오늘은 날씨가 정말 좋습니다."
    hear(out := tabled([unicodedata.normalize("NFD", said)]), [said], "ko")
    assert exported(out)[0] == [said]


def test_of_a_large_table_a_sample_is_heard_and_all_if_that_fails(tabled, monkeypatch):
    def wanted():
        return [entry.needs_asr for entry in Texts(Dataset(out)).entries()]

    monkeypatch.setattr(checking, "_ALL_HEARD", 10)
    out = tabled(SAID * 3)
    sample = wanted()
    assert 4 <= sum(sample) <= 5 and sample[-1]
    hear(out, [text if is_in else None for text, is_in in zip(HEARD * 3, sample, strict=True)])
    assert wanted() == sample and exported(out)[0] == SAID * 3
    hear(out, [*[None] * 11, HEARD[0]])
    assert all(wanted())


def test_words_that_an_earlier_version_stored_still_stand(subtitled):
    hear(out := subtitled([]), HEARD, version=1)
    assert texts_of(out) == [(text, "model") for text in HEARD]


def test_words_on_a_breath_are_in_doubt_where_the_model_cannot_tell_silence(tmp_path):
    breath = np.random.default_rng(0).normal(0, 0.1, len(voice := phrase(1.5))) * np.hanning(len(voice))
    save(tmp_path / "raw/a.wav", breath)
    save(tmp_path / "raw/b.wav", voice)
    vcprep.slice(tmp_path / "raw", out := tmp_path / "out")
    hear(out, ["Thank you."] * 2)
    write_setup(Dataset(out), replace(read_setup(Dataset(out)), misses_silence=True))
    assert vcprep.transcribe(out).doubtful == {"it may be a breath or a noise": 1} and "text_doubt" in manifest(out)[0]

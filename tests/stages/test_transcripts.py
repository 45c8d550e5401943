"""Where each clip's text comes from, and what is in doubt."""

import shutil
import unicodedata

import numpy as np
import pytest
from signals import cli, manifest, phrase, save
from texts import SURE, hear, phrases, read_sheet, save_sheet, subtitles, texts_of

import vcprep
from vcprep.stages.transcripts.alignment import Script
from vcprep.stages.transcripts.doubts import doubt_of_asr
from vcprep.stages.transcripts.records import HeardWords

SAID = [
    "The kettle was already on the stove.",
    "Nobody had thought to fill it, though.",
    "So we drank cold milk instead.",
]
HEARD = [
    "the cattle was already on the stove",
    "nobody had thought to fill it though",
    "so we drank cold milk in stead",
]
LONG_TAMIL = (
    "இன்று வானிலை மிகவும் நன்றாக இருக்கிறது, நாங்கள் பூங்காவுக்குச் செல்கிறோம். என் நண்பன் சென்னையில் வசிக்கிறான், "
    "பல்கலைக்கழகத்தில் படிக்கிறான். மாலையில் நாங்கள் அனைவரும் பாட்டி வீட்டில் சாப்பிடுவோம்."
)


@pytest.fixture
def sliced(tmp_path):
    """Phrases at 0 to 3, 6 to 9 and 12 to 15 s, sliced once the given files lie beside them."""
    phrases(tmp_path / "raw")

    def run(beside=(), **options):
        for name, text in dict(beside).items():
            (tmp_path / "raw" / name).write_text(text, "utf-8")
        vcprep.slice(tmp_path / "raw", tmp_path / "out", **options)
        return tmp_path / "out"

    return run


def test_subtitle_times_place_the_words_with_no_model_and_move_with_the_dataset(sliced, tmp_path):
    out = sliced({"a.srt": subtitles((0, 3.9, SAID[0]), (6, 7, "Nobody had"), (7, 9, "thought."), (12, 15, SAID[2]))})
    shutil.rmtree(tmp_path / "raw")
    moved = out.rename(tmp_path / "moved")
    vcprep.report(moved)
    assert texts_of(moved) == [(text, "subtitles") for text in (SAID[0], "Nobody had thought.", SAID[2])]


@pytest.mark.parametrize("beside", [{"a.txt": "\n".join(SAID)}, {"a.en.vtt": subtitles((0, 15, " ".join(SAID)))}])
def test_text_of_a_whole_recording_reaches_a_piece_only_when_aligned(sliced, beside):
    out = sliced(beside)
    assert texts_of(out) == [(None, None)] * 3
    hear(out, [*HEARD[:2], aside := "and this was never in the script"])
    assert texts_of(out) == [(SAID[0], "subtitles"), (SAID[1], "subtitles"), (aside, "model")]


def test_an_emptied_text_hides_the_tables(tmp_path):
    save(tmp_path / "a.wav", phrase(3))
    (tmp_path / "list.csv").write_text(f"path,text\na.wav,{SAID[0]}\n", "utf-8")
    vcprep.slice(tmp_path / "list.csv", out := tmp_path / "out")
    vcprep.correct(out, "a.wav", "")
    assert texts_of(out) == [("", "user")]


def test_with_no_model_own_text_is_exported_only_once_it_is_accepted(sliced, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    out = sliced({"a.srt": subtitles(*((6 * n, 6 * n + 3, text) for n, text in enumerate(SAID)))})
    done = cli("transcribe", out, "--device", "cpu")
    assert "3 of 3 clips have text" in done.stdout and "3: it could not be checked" in done.stdout
    assert "hf download" in done.stderr
    vcprep.include(out, flags=["doubtful-text"])
    assert vcprep.export(out, tmp_path / "ready", to="piper").clips == 3


def test_subtitles_in_another_language_are_not_used(sliced):
    hear(out := sliced({"a.de.srt": subtitles((0, 3, "Der Kessel stand schon auf dem Herd."))}), HEARD)
    assert texts_of(out) == [(text, "model") for text in HEARD]


def test_a_tables_text_comes_before_a_files_and_leaves_a_clip_that_is_cut(tmp_path):
    for name in "ab":
        save(tmp_path / f"{name}.wav", phrase(4, hz=ord(name) * 1.5))
        (tmp_path / f"{name}.lab").write_text(SAID[1], "utf-16")
    (tmp_path / "list.csv").write_text(f"path,sentence\na.wav,{SAID[0]}\nb.wav,\n", "utf-8")
    vcprep.slice(tmp_path / "list.csv", out := tmp_path / "out")
    assert texts_of(out) == [(SAID[0], "table"), (SAID[1], "subtitles")]
    vcprep.exclude(out, ["a.wav"], start=2)
    assert texts_of(out)[:2] == [(None, None)] * 2 and "sentence" not in manifest(out)[0]


def test_any_stretch_of_a_long_script_is_found_exactly_despite_mishearing():
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("etaoinshrdlu"), random.integers(3, 8))) for _ in range(5000)]
    script = Script(" ".join(words))
    for start in random.integers(0, 4980, 40):
        heard = list(said := words[start : start + 18])
        heard[random.integers(2, 16)] = "xyz"
        assert script.find(" ".join(heard).upper()) == " ".join(said)
    assert script.find("something else altogether was said here") is None
    assert Script("今日は晴れです。明日は雨が降ります。").find("明日は雨が降ります") == "明日は雨が降ります。"


@pytest.mark.parametrize(
    ("text", "seconds", "changes", "doubt"),
    [
        (SAID[0], 3, {}, None),
        ("No, no, no.", 1.5, {}, None),
        ("Yes.", 1.2, {}, None),
        ("今日は晴れです。", 2, {}, None),
        ("Thank you.", 9, {}, "too few"),
        (" ".join(SAID), 2, {}, "too many"),
        ("I see. " * 5, 4, {}, "repeats"),
        (SAID[0], 3, {"no_speech": 0.8}, "no speech"),
        (SAID[0], 3, {"confidence": -1.2}, "unsure"),
        (SAID[0], 3, {"other_language": "ja"}, "Japanese"),
        (SAID[0], 3, {"missed": True}, "missing"),
        ("დღეს ძალიან კარგი ამინდია და ჩვენ პარკში მივდივართ.", 3.5, {}, None),
        ("ዛሬ አየሩ በጣም ጥሩ ነው እና ወደ መናፈሻ እንሄዳለን።", 3.5, {}, None),
        ("ဒီနေ့ ရာသီဥတု အရမ်းကောင်းလို့ ကျွန်တော်တို့ ပန်းခြံကို သွားကြမယ်။", 3.5, {}, None),
        ("මගේ මිතුරා කොළඹ ජීවත් වන අතර විශ්වවිද්‍යාලයේ ඉගෙන ගන්නවා.", 4, {}, None),
        ("དེ་རིང་གནམ་གཤིས་ཡག་པོ་འདུག ང་ཚོ་གླིང་ག་ལ་འགྲོ་གི་ཡིན།", 3, {}, None),
        (unicodedata.normalize("NFD", "오늘은 날씨가 아주 좋아서 우리는 공원에 갑니다."), 2.8, {}, None),
        (LONG_TAMIL, 15, {}, None),
        ("დღეს.", 9, {}, "too few"),
        (LONG_TAMIL, 3, {}, "too many"),
        ("මගේ මිතුරා " * 5, 4, {}, "repeats"),
    ],
)
def test_doubts(text, seconds, changes, doubt):
    found = doubt_of_asr(HeardWords("", 0, [text], **SURE | changes), seconds)
    assert doubt in found if doubt else found is None


@pytest.mark.parametrize(("encoding", "delimiter"), [("utf-8-sig", ","), ("cp1252", ";"), ("utf-16", "\t")])
def test_only_what_was_typed_in_the_sheet_is_a_correction_and_it_stays(sliced, encoding, delimiter):
    hear(out := sliced(), [HEARD[0], "=сумма всех этих слов", HEARD[2]])
    rows = read_sheet(out)
    assert rows[1]["text"].startswith("'=")
    hear(out, [HEARD[0], "=сумма всех этих слов", better := "so we drank cold milk instead"])  # while it is open
    rows[0]["text"] = 'The "kettle"; it was on, already.'
    save_sheet(out, rows, encoding, delimiter)
    hear(sliced(lufs=-20), ["a later model hears other words", "=сумма всех этих слов", better])
    assert texts_of(out) == [(rows[0]["text"], "user"), ("=сумма всех этих слов", "model"), (better, "model")]
    assert vcprep.correct(out, manifest(out)[0]["id"], undo=True).text_from == "model"


def test_a_sheet_with_a_row_that_cannot_be_stored_is_kept(sliced):
    hear(out := sliced(), HEARD)
    rows = read_sheet(out)
    rows[0] |= {"file": "gone.wav", "text": "an hour of typing"}
    save_sheet(out, rows)
    vcprep.report(out)
    assert "an hour of typing" in (out / "transcripts (earlier).csv").read_text("utf-8")
    assert [row["text"] for row in read_sheet(out)] == HEARD


def test_a_correction_outlives_a_renaming_and_other_cuts(sliced, tmp_path):
    out = sliced()
    vcprep.correct(out, manifest(out)[0]["id"], SAID[0])
    (tmp_path / "raw/a.wav").rename(tmp_path / "raw/b.wav")
    assert texts_of(sliced())[0] == (SAID[0], "user")
    vcprep.exclude(out, ["b.wav"], start=1.5, end=3.5)
    hear(out, ["the kettle was all", "already on the stove", *HEARD[1:]])
    assert texts_of(out)[1] == ("already on the stove.", "user")

"""Subtitles as tools write and name them, and what in them is spoken."""

import os

import pytest

from vcprep.dataset.captions import Captions
from vcprep.sources.captions import Cue, find_beside, read_captions
from vcprep.stages.transcripts.given import Subtitles
from vcprep.stages.transcripts.unspoken import as_heard, parts_of, said

LINE = "For the last time, go home."


def spoken(cues):
    return [cue for cue in Subtitles(Captions("a.wav", "a.srt", "", None, cues=cues), None).spoken_cues if cue.text]


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("1\r\n00:00:01,000 --> 00:00:02,500\r\n<i>- Hi &amp;</i>\r\n{\\an8}bye\r\n", [Cue(1, 2.5, "Hi & bye")]),
        ("WEBVTT\n\nNOTE x\n\nid\n01:02.000 --> 01:03.000 line:0\n<v Ann>42\n\nNOTE y", [Cue(62, 63, "42")]),
        ("WEBVTT\n\n00:01.000 --> 00:02.000\n\nNOTE y\n\n00:03.000 --> 00:04.000\nb", [Cue(3, 4, "b")]),
        (
            "1\n0:0:1,0 --> 0:0:2,0\n1984\n\n2\n0:0:3,0 --> 0:0:4,0\n\n3\n0:0:5,0 --> 0:0:6,0\nb",
            [(1, 2, "1984"), (5, 6, "b")],
        ),
        (
            "WEBVTT\n\n00:01.000 --> 00:02.000\n \none<00:01.500><c> two</c>\n\n00:02.000 --> 00:02.010\none two\n \n\n"
            "00:02.010 --> 00:04.000\none two\nthree\n",
            [Cue(1, 2, "one two"), Cue(2.01, 4, "three")],
        ),
        (
            "[Script Info]\n[Events]\nComment: 0,0:00:00.00,0:00:01.00,A,,0,0,0,,no\n"
            "Dialogue: 0,0:00:01.00,0:00:02.50,A,Ann,0,0,0,,{\\k20}Ye{\\k30}s,\\Nsir\n",
            [Cue(1, 2.5, "Yes, sir")],
        ),
        ("0:00:01.000,0:00:02.500\nYes,[br]sir\n", [Cue(1, 2.5, "Yes, sir")]),
        ("[ar:Ann]\n[00:01.00]<00:01.00>Yes, <00:02.00>sir\n[00:02.50]\n", [Cue(1, 2.5, "Yes, sir")]),
        ("[00:01.000 --> 00:02.500]  Yes, sir\n", [Cue(1, 2.5, "Yes, sir")]),
        (
            "1\n\n0:0:1,0 --> 0:0:2,0\n\nYes,\n\nsir\n\n\n\n2\n\n0:0:3,0 --> 0:0:4,0\n\nb",
            [(1, 2, "Yes, sir"), (3, 4, "b")],
        ),
        ("WEBVTT\n\n00:01.000 --> 00:02.000\n\nname-2\n00:03.000 --> 00:04.000\nb", [Cue(3, 4, "b")]),
        ("1\n-00:00:01,000 --> 00:00:02,500\nYes,|sir\n", [Cue(0, 2.5, "Yes, sir")]),
        ("00:00:01:00 - 00:00:02:15\nYes, sir\n", [Cue(1, 2.5, "Yes, sir")]),
        ("[1.00s -> 2.50s] Yes, sir\n", [Cue(1, 2.5, "Yes, sir")]),
        ("00:00:01 Two\n00:00:05 lines.", "Two lines."),
        ("9:00 - 10:00 is when we meet.", "9:00 - 10:00 is when we meet."),
        ("1.500000\t2.000000\tlabel\n", [Cue(1.5, 2, "label")]),
        ("0 1200000 sil\n1200000 1900000 a\n", ""),
        ("Two\n\nlines. ", "Two lines."),
        ("Ann Lee  0:03\nTwo\n0:05\nlines.", "Two lines."),
        ("", ""),
    ],
)
def test_captions_as_tools_write_them(text, read):
    assert read_captions(text) == read


@pytest.mark.parametrize(
    "shown",
    [
        *(f"{label} {LINE}" for label in ("[SPEAKER_00]:", ":", "Speaker 1:", "Ann Lee:", "spk_0:", "Dr. Lee:")),
        *(f"{label} {LINE}" for label in ("- MAN #2:", "ANN (V.O.):", "McCOY:", "&gt;&gt;", "\u2014", "(Ann):")),
        *(f"{sound}{LINE}" for sound in ("(sighs) ", "*laughs* ", "\uff08笑\uff09", "【旁白】", "[door slams] - ")),
        *(
            f"{label}{LINE}"
            for label in ("SPEAKER_00 ", "Lee, Ann (Guest): ", "Al Lee Jr.: ", "<笑>", "\u3014笑\u3015")
        ),
        *(f"{mark}{LINE}{mark}" for mark in ("_", "~", "<|0.00|>", "</ i>", "\u266a".encode().decode("cp1252"))),
        f"{LINE} (laughs).",
        "For\\Nthe\\hlast time, go home.",
        "For the last time (sighs), go home. [Music]",
        f"\u266a {LINE} \u266a",
        f"# {LINE} #",
        f"\u200e&lt;i&gt;{LINE}&lt;/i&gt;&nbsp;",
        f"{{\\p1}}m 0 0 l 9 9{{\\p0}}{LINE}",
        f"{LINE} Subtitles by the Night Owls",
    ],
)
def test_only_the_spoken_words_are_left_even_of_text_that_was_stored_whole(shown):
    assert spoken([(0, 3, shown)]) == [Cue(0, 3, LINE)]


@pytest.mark.parametrize(
    "line", ["He said: go home.", "At 10:30 -- or so.", "It was (as we all know by now) late.", "I was ripped by then."]
)
def test_speech_that_looks_like_an_annotation_stays(line):
    assert spoken([(0, 3, line)]) == [Cue(0, 3, line)]


def test_a_name_in_any_script_is_known_by_coming_again():
    assert [cue.text for cue in spoken([(0, 2, "田中\uff1aはい。"), (5, 7, "田中\uff1aいいえ。")])] == [
        "はい。",
        "いいえ。",
    ]


@pytest.mark.parametrize(
    ("shown", "heard", "right"),
    [
        ("Remember: go home (now).", "remember go home now", "Remember: go home (now)."),
        ("Remember: go home (now).", "go home", "go home."),
        ("Ann - Go home.", "go home", "Go home."),
        ("Ann - Go home.", "Anne, go home", "Ann - Go home."),
        ("Speaker 1 Go home. DOOR SLAMS", "go home", "Go home."),
        ("BBC News is on.", "BBC news is on", "BBC News is on."),
        ("ann@example.org: Go home.", "go home", "Go home."),
        ("Go home. 回家吧。", "go home", "Go home."),
        ("回家吧。 Go home.", "回家吧", "回家吧。"),
        ("我喜欢 Python", "我喜欢派森", "我喜欢 Python"),
        ("the old man: go home", "go home", "go home"),
    ],
)
def test_the_sound_decides_what_is_an_annotation(shown, heard, right):
    assert said(as_heard(parts_of(shown, is_cue=True), heard, may_drop=True)) == right


@pytest.mark.parametrize("window", [lambda n: slice(6), lambda n: slice(n + 1), lambda n: slice(max(0, n - 2), n + 1)])
def test_words_that_light_up_grow_or_roll_are_said_once(window):
    cues = spoken([(n / 2, (n + 1) / 2, " ".join(LINE.split()[window(n)])) for n in range(6)])
    assert " ".join(cue.text for cue in cues) == LINE and (cues[0].start, cues[-1].end) == (0, 3)


def test_a_line_that_is_sung_twice_stays_twice():
    cues = [Cue(3 * n, 3 * n + 3, text) for n, text in enumerate([LINE, LINE, "Away we go.", "Away we go.", "Bye."])]
    assert spoken(cues) == cues


def test_subtitles_are_found_however_they_are_named(tmp_path):
    tags = {"Talk.SRT": None, "talk.mp3.vtt": None, "talk.sdh.srt": None, "talk.en-US.forced.ass": "en"}
    tags |= {
        "talk (German).srt": "german",
        "talk_fr.sbv": "fr",
        "talk.srt.txt": None,
        "[Dutch] talk [a.com].srt": "dutch",
    }
    for name in (*tags, "talk_2.srt", "talk_two.srt", "talk notes.txt", "talking.srt"):
        (tmp_path / name).touch()
    found = find_beside([talk := str(tmp_path / "talk.mp3"), str(tmp_path / "talk_two.mp3")])
    assert {os.path.basename(each.path): each.tag for each in found[talk]} == tags


def test_a_name_with_decomposed_accents_is_the_same_name(tmp_path):
    (tmp_path / "caf\u00e9.srt").touch()
    assert list(find_beside([cafe := str(tmp_path / "cafe\u0301.mp3")])) == [cafe]

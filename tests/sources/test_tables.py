"""Tables as RAW: as people save them, and as other tools write them."""

import json

import numpy as np
import pytest
from containers import muxed
from signals import contents, manifest, phrase, rows, save, talk, tone

import vcprep
from vcprep import VcprepError
from vcprep.audio import decode
from vcprep.audio.info import AudioInfo
from vcprep.audio.probe import probe
from vcprep.runtime.context import Context
from vcprep.runtime.parallel.local import ProcessExecutor
from vcprep.sources import rows as reading
from vcprep.sources.listing import list_sources
from vcprep.sources.table import read_table

CLEAN = "path,speaker,start,end,text\nsub/a.wav,Zoë,1.5,4,hello there\nb.wav,Bob,,,bye\n"


def summary(path):
    return [(s.name, s.speaker, s.start_s, s.end_s, list(s.columns.values())) for s in read_table(Context(), path)]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        f"```csv\n{CLEAN}```\n".encode(),
        CLEAN.replace("start,end", "Start (ms),endMs").replace("1.5,4", '"1,500",4000').encode(),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace(",", ";").replace("1.5", "1,5").encode(),
        CLEAN.replace(",", ", ").replace("path", "File Path").replace("speaker", "SPEAKER").encode(),
        ("My corpus, second try\n\n" + CLEAN.replace("\n", "\n,,,,\n")).encode(),
        CLEAN.replace("1.5", "\uff11\uff0e\uff15").encode(),
        CLEAN.replace("sub/", ".\\sub\\").replace("1.5", "0:01.5").encode(),
        '{"path": "sub/a.wav", "speaker": "Zoë", "start": 1.5, "end": 4, "text": "hello there"}\n\n'
        '{"path": "b.wav", "speaker": "Bob", "end": null, "text": "bye"}'.encode(),
    ],
)
def test_tables_as_people_save_them_read_alike(tmp_path, data):
    (table := tmp_path / "corpus.csv").write_bytes(data)
    assert summary(table) == [("sub/a.wav", "Zoë", 1.5, 4, ["hello there"]), ("b.wav", "Bob", 0, None, ["bye"])]


@pytest.mark.parametrize(
    ("encoding", "speaker", "text"),
    [
        ("shift_jis", "山田太郎", "こんにちは、今日はいい天気ですね。"),
        ("gbk", "小明", "你好。今天天气很好。"),
        ("cp1251", "Мария", "Доброе утро, как дела?"),
        ("cp1252", "Renée", "Ça va très bien"),
    ],
)
def test_a_table_in_a_windows_code_page_is_read_and_the_guess_is_named(tmp_path, encoding, speaker, text):
    (table := tmp_path / "a.csv").write_text(f"path;speaker;text, in full\na.wav;{speaker};{text}\n", encoding)
    events = []
    (source,) = read_table(Context(on_event=events.append), table)
    assert (source.speaker, source.columns) == (speaker, {"text, in full": text})
    assert f'"{speaker}"' in events[0].text


def test_a_bare_quote_in_a_tab_separated_transcript_swallows_no_rows(tmp_path):
    (table := tmp_path / "a.tsv").write_text('path\ttext\na.wav\t"Stop\nb.wav\the said"\n', "utf-8")
    assert [columns for *_, columns in summary(table)] == [['"Stop'], ['he said"']]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name,text\na,b", 'no column called "path"'),
        ("path,start\na.wav,1,5", "Line 2"),
        ('path,text\na,"b\nc,d', "stray quote"),
        ("path,Path\n", "two columns"),
        ("a.wav,1.5,4\n", "no header"),
        ("a.wav|1.5|4\n", "no header"),
        ('{"id": 1, "words": "a"}', "only id, words"),
        ('{"path": "a.wav", "path": "b.wav"}', "twice"),
        ('{"path": "a.wav"}\n{"path": "b.wav",}', "Line 2"),
        ("[" * 5000, "over 64 deep"),
        ("", "is empty"),
    ],
)
def test_an_ambiguous_table_names_the_cause(tmp_path, text, words):
    (table := tmp_path / "a.csv").write_text(text, "utf-8")
    with pytest.raises(VcprepError, match=words):
        read_table(Context(), table)


def test_columns_carry_through_and_a_piece_never_claims_the_transcript(tmp_path):
    save(tmp_path / "long.wav", talk(30)[0])
    lines = [
        "path,start,end,text,mood,id",
        "long.wav,,,all of it,calm,1",
        "long.wav,0.2,6,a part,glad,2",
        "lost.wav,,,x,y,3",
        "long.wav,9,2,x,y,4",
    ]
    (table := tmp_path / "corpus.csv").write_text("\n".join(lines), "utf-8")
    vcprep.slice(table, out := tmp_path / "out")
    *pieces, part = manifest(out)
    assert (part["text"], part["mood"], part["source_id"], part["start"], part["end"]) == (
        "a part",
        "glad",
        "2",
        0.2,
        6,
    )
    assert len(pieces) > 2
    assert all("text" not in row and row["source_text"] == "all of it" and not row["whole_source"] for row in pieces)
    assert sorted(row["status"] for row in rows(out / "sources.jsonl")) == ["failed", "failed", "ok", "ok"]
    table.write_text("\n".join(lines).replace("glad", "sad"), "utf-8")
    vcprep.slice(table, out)
    assert manifest(out)[-1]["mood"] == "sad"


def read(tmp_path, text, name="list.csv"):
    (tmp_path / name).write_text(text, "utf-8")
    return read_table(Context(), tmp_path / name)


@pytest.mark.parametrize(
    "cells",
    [
        {"offset": 1200.5, "duration": 2.5},
        {"begin_time": "20:00.5", "end_time": "0:20:03"},
        {"start_ms": 1200500, "dur_ms": 2500},
        {"startSeconds": "1,200.5", "stop": "1 203,0"},
        {"onset": 1200.5, "offset": 1203},
        {"segment_start": 1200.5, "segment_end": 1203, "duration": 2.5},
        {"from": 1200.5, "to": 1203},
        {"start": "1200500 ms", "length": 2.5},
        {"start": 1200.5, "end": 1203, "start_sample": 7},
        {"timestamp": [1200.5, 1203]},
        {"time": "20:00.5 - 20:03"},
    ],
    ids=str,
)
def test_columns_that_place_the_voice_are_obeyed(tmp_path, cells):
    (source,) = read(tmp_path, json.dumps({"audio_filepath": "a.wav", "start_date": "May"} | cells))
    assert (source.start_s, source.end_s, source.columns) == (1200.5, 1203, {"start_date": "May"})


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ({"start_sample": 0, "end_sample": 16000}, "counts samples"),
        ({"start": 1, "offset": 2}, "disagree"),
        ({"start": 1, "end": 5, "duration": 2}, "disagree"),
        ({"start": "n/a", "end": 5}, "leave it empty"),
        ({"start": float("inf")}, "not a time"),
        ({"segments": [{"start": 0, "end": 1}, {"start": 2, "end": 3}]}, "several stretches"),
    ],
    ids=str,
)
def test_or_refused(tmp_path, cells, words):
    assert words in read(tmp_path, json.dumps({"path": "a.wav"} | cells))[0].problem


@pytest.mark.parametrize(
    ("text", "folder", "speaker"),
    [
        ("a|Yes, 2 lines; a first.|Yes, two lines; a first.\nb|Bye|Bye\n", "wavs", "voice"),
        ("a||Yes, 2 lines; a first.\nb||Bye\n", "wavs", "voice"),
        ("id|text\na|Yes, 2 lines; a first.\nb|Bye\n", "wavs", "voice"),
        ("a.wav|Yes, 2 lines; a first.\nb.wav|Bye\n", "wav", "voice"),
        ("a|7|Yes, 2 lines; a first.\nb|7|Bye\n", "wav", "7"),
        ("a.wav|Yes, 2 lines; a first.|ann\nb.wav|Bye|ann\n", "wavs", "ann"),
        ("D:\\gone\\cut\\a.wav|ann|EN|Yes, 2 lines; a first.\nD:\\gone\\cut\\b.wav|ann|EN|Bye\n", "cut", "ann"),
        ("audio_file|text|speaker_name\nwavs/a.wav|Yes, 2 lines; a first.|ann\nwavs/b.wav|Bye|ann\n", "wavs", "ann"),
        ("client_id\tpath\tText\nann\ta.wav\tYes, 2 lines; a first.\nann\tb.wav\tBye\n", "clips", "ann"),
        (
            json.dumps(
                [{"path": "a.wav", "text": "Yes, 2 lines; a first."}, {"path": "b.wav", "text": "Bye"}], indent=1
            ),
            "",
            "voice",
        ),
        (
            json.dumps(
                {
                    "data": [
                        {"audio": {"path": "a.wav"}, "text": "Yes, 2 lines; a first."},
                        {"wav": "b.wav", "text": "Bye"},
                    ]
                }
            ),
            "",
            "voice",
        ),
    ],
)
def test_other_tools_lists_work_as_they_are(tmp_path, text, folder, speaker):
    for name in "ab":
        save(tmp_path / "corpus" / folder / f"{name}.wav", phrase(1))
    (table := tmp_path / "corpus/train.list").write_text(text, "utf-8")
    vcprep.slice(table, tmp_path / "out")
    found = [(row["speaker"], row["text"]) for row in manifest(tmp_path / "out")]
    assert found == [(speaker, "Yes, 2 lines; a first."), (speaker, "Bye")]


def test_a_namesake_does_not_stand_in_for_a_lost_file(tmp_path):
    for name in ("a.wav", "ann/b.wav"):
        save(tmp_path / name, phrase(1))
    assert all(source.problem for source in read(tmp_path, "path\nann/a.wav\n"))
    assert all(source.problem for source in read(tmp_path, "path\n/old/bob/a.wav\n/old/eve/a.wav\n"))


def test_a_transcript_is_known_by_its_whole_name(tmp_path):
    save(tmp_path / "a.wav", talk(15)[0])
    names = "microphone,context,sentence_id,num_words,phone,Sentence,normalized_text"
    read(tmp_path, f"path,{names}\na.wav,1,2,3,4,5,6,7\n")
    vcprep.slice(tmp_path / "list.csv", tmp_path / "out")
    assert list(manifest(tmp_path / "out")[0])[:7] == [
        *names.split(",")[:5],
        "source_Sentence",
        "source_normalized_text",
    ]


def test_a_duration_alone_cuts_unless_it_is_the_files_own(tmp_path):
    for name in "abc":
        save(tmp_path / f"{name}.wav", phrase(3.44))
    read(tmp_path, "path,duration\na.wav,3.4\nb.wav,3\nc.wav,1.5\n")
    vcprep.slice(tmp_path / "list.csv", tmp_path / "out")
    assert [row["end"] for row in manifest(tmp_path / "out")] == [3.44, 3.44, 1.5]


def test_milliseconds_are_named_even_in_a_row_that_could_be_seconds(tmp_path):
    save(tmp_path / "a.wav", np.tile(phrase(4), 10))
    read(tmp_path, "path,start,end\na.wav,0,30\na.wav,900,5100\na.wav,6000,39000\n")
    with pytest.raises(VcprepError, match="Nothing"):
        vcprep.slice(tmp_path / "list.csv", tmp_path / "out")
    assert ["milliseconds" in row["reason"] for row in rows(tmp_path / "out/sources.jsonl")] == [True] * 3


@pytest.mark.parametrize(
    ("channels", "pitches"), [("01", [200, 300]), ("12", [200, 300]), ("BA", [300, 200]), ("1", [0])]
)
def test_a_channel_is_obeyed_or_refused(tmp_path, channels, pitches):
    save(tmp_path / "call.wav", np.column_stack([tone(200, 2, harmonics=4), tone(300, 2, harmonics=4)]))
    save(tmp_path / "mono.wav", tone(400, 2, harmonics=4))
    read(tmp_path, "path,channel\n" + "".join(f"call.wav,{each}\n" for each in channels) + f"mono.wav,{channels[0]}\n")
    vcprep.stats(tmp_path / "list.csv", output=tmp_path / "stats.jsonl", jobs=1)
    assert [row["pitch_median_hz"] or 0 for row in rows(tmp_path / "stats.jsonl")] == pytest.approx(
        [*pitches, 400], rel=0.02
    )


@pytest.mark.parametrize(("container", "codec"), [("mp3", "libmp3lame"), ("ogg", "libopus"), ("ipod", "aac")])
def test_rows_of_a_compressed_file_share_one_decoding_and_get_the_right_samples(
    tmp_path, monkeypatch, container, codec
):
    voice = talk(40, 48000)[0]
    (tmp_path / "a").write_bytes(muxed(container, codec, 48000, np.column_stack([0 * voice, voice])))
    info = probe(tmp_path / "a")
    save(tmp_path / "wav/a", np.concatenate([block.samples for block in decode.Decoder(info)]), 48000, subtype="FLOAT")
    lines = "path,start,end\n" + "".join(f"a,{start},{start + 3.3}\n" for start in (30, 0, 2, 9, 10.5, 20, 35))
    kinds, submit = [], ProcessExecutor.submit

    def noting(executor, task):
        kinds.extend(each.kind for each in task.args if isinstance(each, AudioInfo))
        return submit(executor, task)

    monkeypatch.setattr(ProcessExecutor, "submit", noting)
    for folder in (tmp_path, tmp_path / "wav"):
        read(folder, lines)
        vcprep.slice(folder / "list.csv", folder / "out", jobs=1)
    assert [kind for kind in kinds if kind not in ("spool", "pcm")] == [info.kind]
    assert len(clips := contents(tmp_path / "out", "clips/**/*")) == 7
    assert clips == contents(tmp_path / "wav/out", "clips/**/*")
    assert not (tmp_path / "out/records/scratch").exists()


def test_limits_are_stated_and_a_long_transcript_is_within_them(tmp_path, monkeypatch):
    assert len(read(tmp_path, f"path,text\na.wav,{'word ' * 100_000}end\n")[0].columns["text"]) == 500_003
    with pytest.raises(VcprepError, match=r"a line of over 2\.00 MB"):
        read(tmp_path, f"path,text\na.wav,b\na.wav,{'x' * 2**21}\n")
    monkeypatch.setattr(reading, "MOST_BYTES", 2**10)
    with pytest.raises(VcprepError, match=r"may be 1\.00 kB at most"):
        read(tmp_path, "path\n" + "a.wav\n" * 200)


def test_one_odd_name_or_a_nul_does_not_change_how_a_bare_list_is_read(tmp_path):
    (table := tmp_path / "list.txt").write_text("a.wav|ann|Hi there.\0\nb.wav|Bob Jr.|Bye.\nc.wav|ann|Yes.\n", "utf-8")
    sources = list_sources(Context(), table, lambda folder: False).sources
    assert [(each.speaker, each.columns["text"]) for each in sources[1:]] == [("Bob Jr.", "Bye."), ("ann", "Yes.")]

"""Tables as RAW, statistics in place, and a cluster."""

import csv
import os
import re
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from signals import contents, manifest, phrase, rows, save, talk, tone

import vcprep
from vcprep import VcprepError
from vcprep.runtime.context import Context
from vcprep.runtime.parallel import cluster
from vcprep.runtime.parallel.workers import Workers
from vcprep.sources.table import read_table

CLEAN = "path,speaker,start,end,text\nsub/a.wav,Zoë,1.5,4,hello there\nb.wav,Bob,,,bye\n"


def summary(path):
    return [(s.name, s.speaker, s.start_s, s.end_s, list(s.columns.values())) for s in read_table(Context(), path)]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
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


def test_stats_measures_in_place_and_keeps_text_as_text(tmp_path):
    save(tmp_path / "raw/=1+1.wav", tone(200, 2, harmonics=4))
    save(tmp_path / "raw/glide.wav", tone(np.geomspace(200, 400, 48000), 3, harmonics=4))
    (tmp_path / "raw/bad.wav").write_bytes(b"nothing")
    result = vcprep.stats(tmp_path / "raw", output=tmp_path / "stats.csv")
    steady, bad, glide = csv.DictReader((tmp_path / "stats.csv").read_text("utf-8-sig").splitlines())
    assert (steady["source"], float(steady["duration"]), bad["status"], result.failed) == ("'=1+1.wav", 2, "failed", 1)
    assert float(steady["pitch_mean_hz"]) == pytest.approx(200, abs=2)
    assert float(steady["lufs"]) == pytest.approx(vcprep.measure_loudness(tone(200, 2, harmonics=4), 16000), abs=0.05)
    assert float(glide["pitch_spread_semitones"]) == pytest.approx(12 / 12**0.5, abs=0.15)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["raw", "stats.csv"]


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """A real scheduler and two workers on the loopback address: (its address, the workers)."""
    if "WINECONFIGDIR" in os.environ:
        pytest.skip("Dask's scheduler does not start under Wine")
    folder = tmp_path_factory.mktemp("dask")
    program, common = (
        [sys.executable, "-m", "dask"],
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    scheduler = subprocess.Popen(
        [*program, "scheduler", *common, "--port", "0", "--scheduler-file", folder / "at"], stderr=subprocess.DEVNULL
    )
    options = ["--scheduler-file", folder / "at", "--nthreads", "1", "--no-nanny", "--local-directory", folder]
    workers = [subprocess.Popen([*program, "worker", *common, *options], stderr=subprocess.DEVNULL) for _ in range(2)]
    try:
        import distributed

        with distributed.Client(scheduler_file=str(folder / "at"), timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        yield re.search(r"tcp://127\.0\.0\.1:\d+", (folder / "at").read_text("utf-8"))[0], workers
    finally:
        for process in (*workers, scheduler):
            process.kill()
            process.wait()


def test_a_worker_that_cannot_see_the_files_is_named(dask, tmp_path):
    with (
        pytest.raises(VcprepError, match="cannot see"),
        Context(workers=Workers(cluster=dask[0])).pool(worker_bytes=1, shared=[tmp_path / "unmounted"]),
    ):
        pass


def test_a_cluster_gives_the_same_bytes_though_a_worker_is_killed(dask, tmp_path, tiny_whisper):
    for seed in range(30):
        save(tmp_path / f"raw/{seed}.wav", phrase(2, seed=seed))
    save(tmp_path / "raw/long.flac", np.tile(talk(20)[0], 20), format="FLAC")

    def kill_one_midway():
        while not any((tmp_path / "far").glob("clips/*/*/*.wav")):
            time.sleep(0.005)
        dask[1][0].kill()

    threading.Thread(target=kill_one_midway, daemon=True).start()
    for name, where in (("near", {}), ("far", {"cluster": dask[0]})):
        vcprep.slice(tmp_path / "raw", tmp_path / name, **where)
        vcprep.features(tmp_path / name, encoder=tiny_whisper, **where)
    assert dask[1][0].poll() is not None
    near, far = (contents(tmp_path / name, "clips/**/*", "features/**/*", "*.jsonl") for name in ("near", "far"))
    assert near == far


def test_an_unreachable_scheduler_is_a_clear_error(dask, tmp_path, monkeypatch):
    import socket

    monkeypatch.setattr(cluster, "_CONNECT_S", 1)
    with socket.socket() as ours:  # bound, so that nothing else has the port, but not listening
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(VcprepError, match="No Dask scheduler answers"):
            vcprep.slice(
                save(tmp_path / "a.wav", phrase(2)), tmp_path / "out", cluster=f"127.0.0.1:{ours.getsockname()[1]}"
            )

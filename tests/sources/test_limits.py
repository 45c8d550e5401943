"""Input past a stated limit is refused at once, for its real cause, and input at the limit works."""

import json
import os
import shutil
import subprocess

import pytest
from signals import VCPREP, manifest, phrase, save

import vcprep
from vcprep import VcprepError
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.sources.table import read_table


def nested(depth):
    return "[" * depth + "]" * depth


def wide(count, before=0):
    """The path comes after `before` of the other columns."""
    names, cells = [f"column{number}" for number in range(count - 1)], ["1"] * (count - 1)
    names.insert(before, "path"), cells.insert(before, "a.wav")
    return f"{','.join(names)}\n{','.join(cells)}\n"


def read(tmp_path, text, **options):
    (table := tmp_path / "list.txt").write_text(text, "utf-8")
    return read_table(Context(), table, **options)


LONG = "y" * 2**21
REFUSED = {
    **{
        f"{n} deep": (f'{{"path": "a"}}\n{{"path": "b", "x": {nested(n)}}}', "Line 2 .* over 64 deep")
        for n in (64, 900, 10**5)
    },
    "deep in an array": (f'[{{"path": "a"}}, {{"path": "b", "start": {nested(900)}}}]', "over 64 deep"),
    "wide": (wide(50_000), "50,000 columns .* limit is 1,000"),
    "wide, path last": (wide(1001, 1000), "1,001 columns"),
    "wide object": (json.dumps({"path": "a"} | {str(n): 1 for n in range(1000)}), "1,001 columns"),
    "new keys in every row": ("\n".join(json.dumps({"path": "a", str(n): 1}) for n in range(2000)), "by line 1000"),
    "long line": (f"path,text\na,b\nc,{LONG}\n", r"over 2\.00 MB.*line 3"),
    "long item": (json.dumps([{"path": "a"}, {"path": "b", "x": LONG}]), r"over 2\.00 MB.*row 2"),
    "long object": (json.dumps({"path": "a", "x": ["y" * 999] * 2200}, indent=1), r"over 2\.00 MB"),
    "long cell": ('path,text\na,b\nc,"' + ("y" * 999 + "\n") * 2200 + '"\n', r"over 2\.00 MB.*row 3"),
    "long cell, tabs": ('path\ttext\nc\t"' + ("y" * 999 + "\n") * 2200 + '"\n', r"over 2\.00 MB.*row 2"),
    "open quote": ('path,text\nc,"' + ("y" * 999 + "\n") * 2200, "stray quote on or after line 2"),
    "missing files": ("path\n" + "".join(f"{n}.wav\n" for n in range(1001)), "Most of the 1,001 files .* not there"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_table_past_a_limit_is_refused_before_anything_is_made(tmp_path, case):
    text, words = REFUSED[case]
    (table := tmp_path / "list.txt").write_text(text, "utf-8")
    with pytest.raises(VcprepError, match=words):
        vcprep.slice(table, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_row_at_the_limits_goes_through_the_dataset_and_back(tmp_path):
    save(tmp_path / "a.wav", phrase(2))
    cells = {"x": json.loads(nested(63))} | {f"column{number}": number for number in range(998)}
    (table := tmp_path / "list.jsonl").write_text(json.dumps({"path": "a.wav"} | cells), "utf-8")
    for _ in range(2):
        vcprep.slice(table, tmp_path / "out")
        assert cells.items() <= manifest(tmp_path / "out")[0].items()
    assert len(read(tmp_path, wide(1000, 999))[0].columns) == 999
    assert read(tmp_path, f"path,text{',' * 16_382}\na.wav,hi{',' * 16_382}\n")[0].columns == {"text": "hi"}


def test_arrays_on_one_long_line_give_all_their_rows(tmp_path):
    rows = [{"path": f"{number}.wav", "text": "y" * 2**19} for number in range(6)]
    for whole in (rows, {"version": 1, "train": rows[:4], "test": rows[4:]}):
        assert [source.name for source in read(tmp_path, json.dumps(whole))] == [row["path"] for row in rows]


@pytest.mark.parametrize("first", ["LJ001-0001", "1" * 5000], ids=["missing", "too long for a name"])
def test_a_first_row_without_its_file_is_not_taken_for_a_title(tmp_path, first):
    save(tmp_path / "wavs/LJ001-0002.wav", phrase(1))
    sources = read(tmp_path, f"My corpus, take 2\n{first}|One.|One.\nLJ001-0002|Two.|Two.\n")
    assert [(each.columns["text"], bool(each.problem)) for each in sources] == [("One.", True), ("Two.", False)]


def test_a_long_table_is_read_if_most_files_are_there_or_it_was_sliced_before(tmp_path):
    text = "path\n" + "".join(f"{number}.wav\n" for number in range(1200))
    assert len(read(tmp_path, text, may_be_gone=True)) == 1200
    for number in range(500, 1200):
        (tmp_path / f"{number}.wav").touch()
    assert sum(bool(source.problem) for source in read(tmp_path, text)) == 500


@pytest.mark.parametrize("depth", [100, 900, 10**5])
def test_other_json_has_a_limit_too(tmp_path, depth):
    (path := tmp_path / "machine.json").write_text(f'{{"os": {nested(depth)}}}', "utf-8")
    with pytest.raises(VcprepError, match=r"machine\.json cannot be read: it is nested over 100 deep"):
        vcprep.doctor(machine=path)
    path.write_text(f'{{"a": {nested(99)}, "b": []}}', "utf-8")
    assert files.read_json(path)["a"] == json.loads(nested(99))


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
@pytest.mark.parametrize(
    ("given", "locked", "mode"),
    [
        ("top/raw", "top/raw", 0),
        ("top/raw", "top/raw", 0o400),
        ("top/raw", "top", 0),
        ("top", "top/raw", 0),
        ("top/raw/a.wav", "top/raw/a.wav", 0),
    ],
)
def test_an_unreadable_raw_is_called_that(tmp_path, given, locked, mode):
    powerless = ["unshare", "--user"] * (os.getuid() == 0)
    if powerless and (not shutil.which("unshare") or subprocess.run([*powerless, "true"]).returncode):
        pytest.skip("root can read anything")
    save(tmp_path / "top/raw/a.wav", phrase(1))
    (tmp_path / locked).chmod(mode)
    done = subprocess.run([*powerless, *VCPREP, "slice", given, "out"], cwd=tmp_path, capture_output=True, text=True)
    (tmp_path / locked).chmod(0o700)
    assert done.returncode == 1 and "Permission denied" in done.stderr and locked in done.stderr
    assert not (tmp_path / "out").exists()

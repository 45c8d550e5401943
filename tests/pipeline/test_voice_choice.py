"""What a trainer gets when no `--voice` is given."""

import shutil
import sys

import pytest
from scenes import band, kept_share, says, show
from signals import RATE, contents, manifest, said, save

import vcprep
from vcprep.cli import main, shared
from vcprep.dataset.folder import Dataset
from vcprep.stages.diarize.groups import name_partitions

pytestmark = pytest.mark.usefixtures("models")


def export(out, **options):
    """Returns what it said."""
    return said(vcprep.export, out, out.with_name("dest"), to="lhotse", **options)


def speakers(out):
    return {(row["source"].partition("/")[0].partition("_")[0], row["speaker"]) for row in manifest(out) if row["kept"]}


@pytest.fixture
def podcast(tmp_path):
    spans = show(
        tmp_path / "raw/show.wav",
        *(("music", band(4)), ("host", says("host", 0, 7)), ("low", says("low", 20, 4)), ("host", says("host", 7, 7))),
    )
    vcprep.slice(tmp_path / "raw", tmp_path / "out", sample_rate=RATE)
    return tmp_path / "out", spans


def test_guests_music_and_repeats_are_left_out_and_all_and_include_bring_them_back(podcast, tmp_path):
    out, spans = podcast
    for name in ("take", "take again"):
        save(tmp_path / f"raw/{name}.wav", says("host", 20, 6))
    vcprep.slice(tmp_path / "raw", out)
    save(tmp_path / "raw/not sliced yet.wav", says("host", 28, 3))
    assert "Left out: " in export(out)
    assert kept_share(out, spans["host"], "show.wav") > 0.9
    assert max(kept_share(out, spans[kind], "show.wav") for kind in ("low", "music")) < 0.02
    why = {row["source"]: row.get("excluded_because") for row in manifest(out) if row["source"] != "show.wav"}
    assert why == {"take.wav": None, "take again.wav": "duplicate"}

    vcprep.exclude(out, ["take.wav"])
    assert kept_share(out, [(1, 5)], "take again.wav") == 1
    vcprep.include(out, ["take.wav"])
    vcprep.include(out, ["take again.wav"])
    export(out)
    assert min(kept_share(out, [(1, 5)], name) for name in ("take.wav", "take again.wav")) == 1

    export(out, voice="all")
    export(out)
    assert all(row["kept"] for row in manifest(out))


@pytest.mark.parametrize("fate", ["gone", "moved"])
def test_it_is_applied_to_the_clips_where_the_recordings_cannot_be_read(podcast, tmp_path, fate):
    out, spans = podcast
    if fate == "gone":
        shutil.rmtree(tmp_path / "raw")
    else:
        out = shutil.copytree(out, tmp_path / "elsewhere/out")
    export(out)
    assert kept_share(out, spans["host"]) > 0.9 > 0.05 > kept_share(out, spans["low"])


def test_a_read_only_dataset_exports_no_guest(podcast, monkeypatch):
    out, spans = podcast
    save(out.with_name("raw") / "alone.wav", says("host", 20, 6))
    vcprep.slice(out.with_name("raw"), out)
    monkeypatch.setattr("vcprep.dataset.locks.can_be_locked", lambda root: False)
    before, (start, end) = contents(out, "**/*"), spans["low"][0]
    result = vcprep.export(out, out.with_name("dest"), to="lhotse")
    alone = [
        row for row in manifest(out) if row["source"] == "alone.wav" or not (row["start"] < end and start < row["end"])
    ]
    assert 0 < result.clips <= len(alone) < len(manifest(out))
    assert contents(out, "**/*") == before


def test_a_dataset_from_before_the_default_keeps_its_clips(podcast):
    out, _ = podcast
    Dataset(out).change_choices(selection=None)
    before = contents(out, "clips/**/*")
    export(out)
    assert contents(out, "clips/**/*") == before
    assert all(row["kept"] for row in manifest(out))


def test_where_no_one_speaks_most_it_gives_commands_or_asks(tmp_path, monkeypatch, capsys):
    parts = [(who, says(who, at_s, 5)) for at_s in (0, 5) for who in ("host", "low")]
    spans = show(tmp_path / "raw/talk.wav", *parts)
    vcprep.slice(tmp_path / "raw", out := tmp_path / "out", sample_rate=RATE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["vcprep", "export", "out", "dest", "--to", "lhotse"])
    with pytest.raises(SystemExit, match="1"):
        main()
    error = capsys.readouterr().err
    assert all(f"vcprep export out dest --to lhotse --voice {who}" in error for who in ("person-1", "person-2", "all"))
    assert not (tmp_path / "dest").exists()
    low = next(row for row in manifest(out) if row["start"] < spans["low"][0][0] + 2 < row["end"])["heard_as"]
    sample = next(line for line in error.splitlines() if line.startswith(f"  {low} ")).rpartition(" ")[2]
    assert next(row for row in manifest(out) if sample.endswith(row["id"] + ".wav"))["heard_as"] == low

    monkeypatch.setattr(shared, "is_attended", lambda: True)
    monkeypatch.setattr("click.prompt", lambda *_, **__: 1 + (error.index(low) > error.index("person-")))
    main()
    assert kept_share(out, spans["low"]) > 0.85 > 0.02 > kept_share(out, spans["host"])


def test_folders_of_one_voice_are_one_speaker_and_other_folders_keep_their_own(tmp_path):
    raw, out = tmp_path / "raw", tmp_path / "out"
    save(raw / "day1/a.wav", says("host", 0, 9))
    save(raw / "day2/a.wav", says("host", 10, 9))
    assert "day1, day2 hold the same voice" in str(vcprep.slice(raw, out, voice="auto", sample_rate=RATE))
    assert speakers(out) == {("day1", "voice"), ("day2", "voice")}
    vcprep.slice(raw, out, speaker="folders")
    assert speakers(out) == {("day1", "day1"), ("day2", "day2")}
    spans = show(
        raw / "low/a.wav", ("low", says("low", 0, 9)), ("high", says("high", 0, 3)), ("low", says("low", 9, 5))
    )
    vcprep.slice(raw, out, voice="main", speaker="")
    assert speakers(out) == {("day1", "day1"), ("day2", "day1"), ("low", "low")}
    assert kept_share(out, spans["low"], "low/a.wav") > 0.85 > 0.02 > kept_share(out, spans["high"], "low/a.wav")


def test_names_that_agree_with_voices_are_the_speakers_and_short_lines_can_be_kept(tmp_path):
    raw, out = tmp_path / "raw", tmp_path / "out"
    for name, who in (("ann", "host"), ("bob", "low")):
        for line in range(4):
            save(raw / f"{name}_{line:03}.wav", says(who, 4 * line, 3.5))
        save(raw / f"{name}_100.wav", says(who, 0.3, 0.25))
    assert len(vcprep.slice(raw, out, sample_rate=RATE).problems) == 2
    export(out)
    assert speakers(out) == {("ann", "ann"), ("bob", "bob")}
    assert not vcprep.slice(raw, out, min_seconds=0.2).problems
    short = [(row["speaker"], row["kept"]) for row in manifest(out) if row["duration"] < 0.3]
    assert short == [("ann", True), ("bob", True)]
    vcprep.slice(raw, out, voice="each")
    assert speakers(out) == {("ann", "ann"), ("bob", "bob")}


@pytest.mark.parametrize(
    ("pattern", "names", "found"),
    [
        ("{}_{:03}.ogg", ("ann", "Bob"), True),
        ("act 1/vo-{}-{}.wav", ("ann", "bob"), True),
        ("{}{}.wav", ("ann", "bob"), True),
        ("{}_{}.wav", ("p225", "p226"), True),
        ("ann_{}_{}.wav", ("normal", "whisper"), False),
    ],
)
def test_speakers_names_are_found_in_file_names(pattern, names, found):
    paths = [pattern.format(name, number) for name in names for number in range(3)]
    assert list(name_partitions(paths)) == [[name.lower() for name in names for _ in range(3)]] * found


def test_best_and_min_seconds_leave_clips_out_with_a_reason_until_turned_off(tmp_path):
    raw, out = tmp_path / "raw", tmp_path / "out"
    for at_s, seconds in ((0, 6), (7, 6), (14, 6), (21, 1)):
        save(raw / f"{at_s}.wav", says("host", at_s, seconds))
    result = vcprep.slice(raw, out, best=0.21, min_seconds=2, sample_rate=RATE)
    assert result.unselected == {"too-short": 1, "not-among-best": 6}
    assert vcprep.slice(raw, out).seconds_kept == 12
    assert vcprep.slice(raw, out, best="off", min_seconds="off").seconds_kept == 19
    with pytest.raises(vcprep.VcprepError, match="number"):
        vcprep.slice(raw, out, best="lots")

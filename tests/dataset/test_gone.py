"""A clip whose recording is gone cannot be made again, so it stays."""

import shutil
import subprocess
import sys

import mortal
import numpy as np
import pytest
import soundfile
from scenes import kept_share, says, show, si_sdr_db
from signals import contents, holds, kept_between, link, manifest, rows, said, save, talk, trim, zero
from texts import hear, texts_of

import vcprep
from vcprep.errors import VcprepError

ONE = "ann/one.wav"
WORK = ("clips/**/*", "manifest.jsonl", "features/**/*")


def slice_(raw, out, **options):
    return said(vcprep.slice, raw, out, jobs=1, **options)


def rows_of(out, source):
    return [row for row in manifest(out) if row["source"] == source]


def unplug(path):
    path.unlink()
    link(path, path.with_name("drive") / path.name)


MISHAPS = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "garbled": lambda path: path.write_bytes(b"no sound" * 999),
    "silenced": lambda path: save(path, np.zeros(26 * 16000)),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:400_000]),
    "unplugged": unplug,
    "RAW gone": lambda path: shutil.rmtree(path.parents[1]),
    "RAW empty": lambda path: shutil.rmtree(path.parent),
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_clips_text_features_and_decisions_stay_and_the_recording_may_return(raw, out, tmp_path, mishap):
    (raw / "ann/one.srt").write_text("1\n00:00:00,000 --> 00:00:00,100\nHello.\n", "utf-8")
    vcprep.exclude(out, [manifest(out)[1]["id"]])
    vcprep.correct(out, manifest(out)[0]["id"], "My words.")
    slice_(raw, out)
    vcprep.features(out, only="pitch", jobs=1)
    before, backup = contents(out, *WORK), shutil.copytree(raw, tmp_path / "backup")
    (raw / "ann/one.srt").unlink()
    MISHAPS[mishap](raw / ONE)
    for _ in range(2):
        assert ONE in vcprep.slice(raw, out, jobs=1).gone
        assert contents(out, *WORK) == before
    assert vcprep.status(out).steps[0].state == "done"
    vcprep.tidy(out)
    assert contents(out, *WORK) == before
    shutil.rmtree(raw, ignore_errors=True)
    shutil.copytree(backup, raw, ignore=shutil.ignore_patterns("*.srt"))
    assert vcprep.slice(raw, out, jobs=1).gone == []
    assert contents(out, *WORK) == before
    assert "Hello." in (out / "records/captions.jsonl").read_text("utf-8")


def test_it_is_done_before_any_slicing_too(raw, out):
    (raw / ONE).unlink()
    (raw / "ann/two.wav").write_bytes(b"")
    assert vcprep.status(out).steps[0].state == "done"
    assert vcprep.status(out).next_command.split()[1] == "train"


@pytest.mark.parametrize("folder", ["raw", "elsewhere"])
def test_with_every_recording_gone_it_takes_new_ones_even_under_an_old_name(raw, out, folder):
    vcprep.exclude(out, [ONE], start=2, end=4)
    edited = trim(out / manifest(out)[-1]["path"])
    slice_(raw, out)
    before = [(row["digest"], row["kept"]) for row in manifest(out)]
    shutil.rmtree(raw)
    if folder == "raw":
        slice_(raw, out)
    for seed, name in enumerate([ONE, "ann/two.wav", "ann/new.wav"], 7):
        save((raw := raw.with_name(folder)) / name, talk(9, seed=seed)[0])
    slice_(raw, out)
    assert [(row["digest"], row["kept"]) for row in manifest(out) if "earlier" in row["source"]] == before
    assert kept_between(out, 2, 4, ONE) > 1
    assert holds(out / "clips", edited)
    assert len(contents(out, "clips/**/*")) == len(manifest(out))
    assert vcprep.include(out, ["ann/one (earlier).wav"]).clips_kept == len(manifest(out))
    assert slice_(raw, out).startswith("Keeping")


def test_new_settings_apply_from_the_clips_and_losses_never_add_up(raw, out, tmp_path):
    vcprep.exclude(out, [ONE], start=3, end=5)
    first, kept_s = contents(out, "clips/**/*", "manifest.jsonl"), kept_between(out, 0, 99)
    shutil.rmtree(raw)
    direct = shutil.copytree(out, tmp_path / "direct")
    told = slice_(raw, out, sample_rate=8000, lufs=-45, max_seconds=4, speaker="Zoë")
    assert sum("clips themselves" in line for line in told.splitlines()) == 1
    for row in manifest(out):
        audio, rate = soundfile.read(out / row["path"])
        assert (rate, row["speaker"]) == (8000, "Zoë")
        assert len(audio) / rate == pytest.approx(row["end"] - row["start"], abs=1e-3)
        assert row["duration"] <= 4
        assert vcprep.measure_loudness(audio, rate) == pytest.approx(-45, abs=0.2)
    assert kept_between(out, 3, 5, ONE) == 0
    assert kept_between(out, 0, 99) > 0.9 * kept_s
    for each in (out, direct):
        slice_(raw, each, sample_rate=22050, lufs=-20, max_seconds=10, speaker="")
    assert contents(out, "clips/**/*") == contents(direct, "clips/**/*")
    slice_(raw, out, sample_rate=16000, lufs=-23)
    assert contents(out, "clips/**/*", "manifest.jsonl", "originals/*") == first


@pytest.mark.parametrize("normalize", ["off", "recording"])
def test_other_levelling_is_as_from_the_recording(raw, out, tmp_path, normalize):
    slice_(raw, fresh := tmp_path / "fresh", sample_rate=16000, normalize=normalize)
    shutil.rmtree(raw)
    slice_(raw, out, normalize=normalize)
    assert [row["lufs"] for row in manifest(out)] == pytest.approx([row["lufs"] for row in manifest(fresh)], abs=0.05)


def test_words_stay_with_a_clip_that_is_only_levelled_anew_and_outlive_the_features(raw, out):
    hear(out, [f"this is what clip {'abcdefghij'[n]} says, more or less" for n in range(len(manifest(out)))])
    before = texts_of(out)
    shutil.rmtree(raw)
    shutil.rmtree(out / "features")
    slice_(raw, out, lufs=-20)
    assert texts_of(out) == before
    slice_(raw, out, max_seconds=4)
    slice_(raw, out, max_seconds=10, lufs=-18)
    assert texts_of(out) == before
    assert {origin for _, origin in before} == {"model"}


def test_a_returning_recording_is_sliced_itself_under_any_name(raw, out, tmp_path):
    span = (row := manifest(out)[1])["start"], row["end"]
    vcprep.exclude(out, [row["id"]])
    (raw / ONE).rename(tmp_path / "away.wav")
    slice_(raw, out, sample_rate=22050)
    (tmp_path / "away.wav").rename(raw / "ann/back.wav")
    slice_(raw, out)
    slice_(raw, fresh := tmp_path / "fresh", sample_rate=22050)
    assert contents(out, "clips/**/*", "originals/*", "set-aside/**/*") == contents(fresh, "clips/**/*")
    assert kept_between(out, *span, "ann/back.wav") == 0


def test_an_edit_stays_in_use_and_a_damaged_clip_comes_back_from_its_original(raw, out):
    shutil.rmtree(raw)
    slice_(raw, out, max_seconds=4)
    edited = trim(out / manifest(out)[0]["path"])
    slice_(raw, out, max_seconds=10, sample_rate=22050, speaker="bea")
    assert (out / manifest(out)[0]["path"]).read_bytes() == edited
    assert {soundfile.info(out / row["path"]).samplerate for row in manifest(out)[1:]} == {22050}
    before = contents(out, "clips/**/*")
    zero(out / manifest(out)[-1]["path"])
    vcprep.features(out, only="pitch", jobs=1)
    assert contents(out, "clips/**/*") == before


def test_a_deleted_clip_with_no_recording_is_not_promised_back(raw, out):
    (out / manifest(out)[0]["path"]).unlink()
    (raw / ONE).unlink()
    assert vcprep.status(out).next_command.split()[1] == "exclude"
    assert "cannot be made again" in slice_(raw, out, rebuild_missing=True, lufs=-20)
    assert [row["kept"] for row in manifest(out)][:2] == [False, True]


@pytest.mark.parametrize("mishap", ["deleted", "unplugged", "RAW gone"])
def test_a_whole_recording_is_excluded_by_its_name_or_its_old_path(raw, out, monkeypatch, mishap):
    MISHAPS[mishap](raw / ONE)
    slice_(raw, out)
    monkeypatch.chdir(out)
    for name in (ONE, raw / ONE, f"../raw/{ONE}"):
        vcprep.exclude(out, [name])
        assert {row["source"] for row in manifest(out) if row["kept"]} == {"ann/two.wav"}
        assert vcprep.include(out, [name]).clips_kept == len(manifest(out))


@pytest.mark.parametrize("how", ["overwritten", "row taken out", "replace"])
def test_clips_that_leave_the_dataset_stay_on_the_disk(raw, out, how):
    if how == "row taken out":
        (table := raw / "list.csv").write_text(f"path\n{ONE}\nann/two.wav\n", "utf-8")
        slice_(table, out)
    old = {row["digest"]: (out / row["path"]).read_bytes() for row in rows_of(out, ONE)}
    if how == "row taken out":
        (raw / ONE).unlink()
        slice_(table, out)
        assert len(rows_of(out, ONE)) == len(old)
        table.write_text(f"path,speaker\n{ONE},bea\nann/two.wav,bea\n", "utf-8")
        slice_(table, out)
        assert {row["speaker"] for row in manifest(out)} == {"bea"}
        (raw := table).write_text("path\nann/two.wav\n", "utf-8")
    else:
        save((raw := raw.with_name("other") if how == "replace" else raw) / ONE, talk(9, seed=9)[0])
    assert "set-aside" in slice_(raw, out, replace=how == "replace")
    assert not old.keys() & {row["digest"] for row in manifest(out)}
    assert all(holds(out / "set-aside", data) for data in old.values())
    assert len(rows(out / "sources.jsonl")) == 1 + (how == "overwritten")


@pytest.mark.parametrize("header", ["", "path|text\n"])
def test_a_table_of_bare_names_keeps_its_rows_when_their_files_go(raw, tmp_path, header):
    (raw / "ann").rename(raw / "wavs")
    (table := raw / "metadata.csv").write_text(f"{header}one|Some words.\ntwo|Some more.\n", "utf-8")
    slice_(table, out := tmp_path / "corpus", sample_rate=16000)
    before = contents(out, *WORK)
    shutil.rmtree(raw / "wavs")
    assert vcprep.status(out).steps[0].state == "done"
    assert vcprep.slice(table, out).gone == ["wavs/one.wav", "wavs/two.wav"]
    assert contents(out, *WORK) == before


def test_a_folder_and_a_table_of_its_stretches_take_each_others_place(raw, out):
    before = contents(out, "clips/**/*")
    (table := raw / "list.csv").write_text(f"path,start,end\n{ONE},0,8\nann/two.wav,0,8\n", "utf-8")
    assert vcprep.slice(table, out, jobs=1).clips == 2
    slice_(raw, out)
    assert contents(out, "clips/**/*") == before


def test_replace_keeps_everything_if_nothing_usable_comes_instead(raw, out):
    before = contents(out)
    save((other := raw.with_name("other")) / "hiss.wav", np.zeros(32000))
    with pytest.raises(VcprepError, match="keeps the clips"):
        slice_(other, out, replace=True, lufs=-20)
    assert contents(out) == before


@pytest.mark.parametrize("step", [3, 7, 10])
def test_a_kill_while_slicing_anew_and_then_losing_the_recordings_loses_no_sound(raw, out, step):
    kept_s = kept_between(out, 0, 99)
    words = [sys.executable, mortal.__file__, step, "slice", raw, out, "--jobs", 1, "--lufs", -20]
    assert subprocess.run(list(map(str, words)), capture_output=True, timeout=100).returncode == 9
    shutil.rmtree(raw)
    assert vcprep.features(out, only="pitch", jobs=1).clips == len(manifest(out))
    assert kept_between(out, 0, 99) == pytest.approx(kept_s)
    assert len({round(row["lufs"]) for row in manifest(out)}) == 1


@pytest.mark.usefixtures("models")
def test_the_voice_is_chosen_from_the_clips_and_choosing_everyone_gives_them_back(tmp_path):
    raw, out = tmp_path / "raw", tmp_path / "out"
    parts = [("host", 0, 7), ("low", 20, 4), ("host", 7, 5), ("low", 30, 5), ("host", 12, 6), ("low", 4, 3)]
    spans = show(raw / "show.wav", *((part[0], says(*part)) for part in parts))
    slice_(raw, out, sample_rate=16000)
    first = contents(out, "clips/**/*", "manifest.jsonl")
    slice_(raw, heard := tmp_path / "heard", sample_rate=16000, voice="main")
    chosen = contents(heard, "clips/**/*", "manifest.jsonl")
    (raw / "show.wav").write_bytes(b"no sound" * 99)
    slice_(raw, out, voice="main")
    assert kept_share(out, spans["host"]) > 0.9 and kept_share(out, spans["low"]) < 0.05
    slice_(raw, out, voice="all")
    assert contents(out, "clips/**/*", "manifest.jsonl", "originals/*") == first
    shutil.rmtree(raw)
    slice_(raw, heard)
    assert contents(heard, "clips/**/*", "manifest.jsonl") == chosen


@pytest.mark.usefixtures("models")
def test_clips_are_cleaned_once_and_can_be_had_back_as_they_were(tmp_path):
    raw, out, voice = tmp_path / "raw", tmp_path / "out", says("host", 0, 6)
    save(raw / "noisy.wav", voice + np.random.default_rng(0).normal(0, 0.02, len(voice)))
    slice_(raw, out, sample_rate=16000)
    first = contents(out, "clips/**/*")
    shutil.rmtree(raw)
    for lufs in (-20, -23):
        slice_(raw, out, clean=True, lufs=lufs)
        (row,) = manifest(out)
        assert row["cleaned"] == ["denoised"]
        assert si_sdr_db(soundfile.read(out / row["path"])[0], voice) > 12  # it was 8
    slice_(raw, out, clean=False)
    assert contents(out, "clips/**/*") == first

"""`--voice`, `--clean` and the report's flags, with the real models."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import soxr
from numpy.lib.recfunctions import repack_fields
from scenes import band, in_room, kept_share, says, show, si_sdr_db
from signals import RATE, cli, contents, manifest, save, tone, zero

import vcprep
from vcprep.models import speaker
from vcprep.runtime.context import Context
from vcprep.runtime.machine.devices import Device
from vcprep.stages.diarize import analysis
from vcprep.stages.diarize.records import read_roster, segment_set, write_roster
from vcprep.stages.diarize.segmentation import segment_audio

pytestmark = pytest.mark.usefixtures("models")


def tasks(function, *arguments, **options):
    events = []
    function(*arguments, on_event=events.append, **options)
    return {event.task for event in events if hasattr(event, "task")}


@pytest.fixture(scope="module")
def _podcast(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("podcast")
    spans = show(
        folder / "raw/show.wav",
        ("music", band(6)),
        *(("host", says("host", 0, 7)), ("low", says("low", 20, 4)), ("host", says("host", 7, 5))),
        *(("high", says("high", 10, 5)), ("host", says("host", 12, 6)), ("low", says("low", 30, 5))),
        *(("host", says("host", 18, 4)), ("music", band(4, 1)), ("high", says("high", 0, 3))),
        *(("host", says("host", 22, 5)), ("low", says("low", 4, 1.5)), ("host", says("host", 27, 3))),
    )
    result = vcprep.slice(folder / "raw", folder / "out", voice="main", clean=True, sample_rate=RATE)
    return SimpleNamespace(folder=folder, spans=spans, result=result)


@pytest.fixture
def podcast(_podcast, tmp_path):
    folder = shutil.copytree(_podcast.folder, tmp_path / "podcast")
    return folder / "raw", folder / "out", _podcast.spans


def test_main_keeps_the_host_and_accounts_for_the_rest(_podcast):
    out, spans, result = _podcast.folder / "out", _podcast.spans, _podcast.result
    assert kept_share(out, spans["host"]) > 0.95
    assert max(kept_share(out, spans[kind]) for kind in ("low", "high", "music")) < 0.02
    assert {"overlap": 0} | result.others == pytest.approx({"person-2": 11.5, "person-3": 8.7, "overlap": 0}, abs=1.2)
    assert result.seconds_no_voice == pytest.approx(10, abs=1.2)
    assert {row.get("excluded_because") for row in manifest(out)} - {"overlap"} == {None, "other-speaker", "no-voice"}
    assert all((out / row["path"]).exists() and row["cleaned"] == [] for row in manifest(out))


def test_two_at_once_are_left_out_as_overlap_and_can_be_taken_back(tmp_path):
    spans = show(
        tmp_path / "raw/show.wav",
        *(("host", says("host", 0, 7)), ("low", says("low", 20, 4)), ("host", says("host", 7, 4))),
        *(("both", says("host", 11, 3) + says("low", 30, 3)), ("host", says("host", 14, 5))),
    )
    result = vcprep.slice(tmp_path / "raw", out := tmp_path / "out", voice="main", sample_rate=RATE)
    assert kept_share(out, spans["host"]) > 0.9 > 0.2 > kept_share(out, spans["both"])
    assert result.others["overlap"] > 2
    vcprep.include(out, flags=["overlap"])
    assert kept_share(out, spans["both"]) > 0.9 > 0.02 > kept_share(out, spans["low"])


def test_of_a_monologue_only_a_sample_is_embedded():
    def embedded_share(*parts):
        segments = segment_audio(soxr.resample(np.concatenate(parts).astype(np.float32), RATE, 16000)).embedded()
        return segments["voice"][segments["overlap"] == 0].any(1).mean()

    assert embedded_share(says("host", 0, 20)) < 0.5
    assert embedded_share(says("host", 0, 8), says("low", 20, 4), says("host", 8, 4)) == 1


@pytest.mark.parametrize("has_raw", [True, False])
def test_turns_of_the_earlier_method_stay_until_a_speaker_is_chosen_again(podcast, has_raw):
    raw, out, spans = podcast
    show(raw / "the start.wav", ("host", says("host", 0, 3)))
    vcprep.slice(raw, out)
    stored, roster = segment_set(out), read_roster(out)
    for digest in stored.records():  # as that method stored them, here with the first guest's turns missed
        segments = stored.load(digest)
        old = repack_fields(segments[["start", "end", "singing", "music", "periodic", "level_db", "rise_db", "voice"]])
        for start, end in spans["low"]:
            old["voice"][(100 * start < old["end"]) & (old["start"] < 100 * end)] = 0
        stored.journal.append([stored.save(digest, old)])
    write_roster(out, replace(roster, earlier=None))
    if not has_raw:
        (raw / "show.wav").unlink()
    before = [(r["digest"], r["speaker"], r["kept"]) for r in manifest(out) if r["source"] == "show.wav"]
    more = show(raw / "the rest.wav", ("host", says("host", 3, 4)), ("high", says("high", 8, 4)))
    vcprep.slice(raw, out)
    assert [(r["digest"], r["speaker"], r["kept"]) for r in manifest(out) if r["source"] == "show.wav"] == before
    assert kept_share(out, more["host"], "the rest.wav") > 0.9 > 0.02 > kept_share(out, more["high"], "the rest.wav")
    assert "Listening" in tasks(vcprep.slice, raw, out, voice="person-3")
    assert kept_share(out, spans["high"], "show.wav") > 0.8 > 0.02 > kept_share(out, spans["host"], "show.wav")


def test_another_voice_needs_no_second_hearing(podcast, tmp_path):
    raw, out, spans = podcast
    before = contents(out)
    assert "Listening" not in tasks(vcprep.slice, raw, out, voice="each")
    for kind, name in (("host", "person-1"), ("low", "person-2"), ("high", "person-3")):
        for start, end in spans[kind]:
            inside = [row for row in manifest(out) if row["start"] < end - 0.1 and start + 0.1 < row["end"]]
            assert {row["speaker"] for row in inside if row["kept"]} == {name}
        assert kept_share(out, spans[kind]) > 0.9
    vcprep.slice(raw, out, voice="person-3")
    assert kept_share(out, spans["high"]) > 0.9 > 0.02 > kept_share(out, spans["host"])
    vcprep.slice(raw, out, voice="main")
    assert contents(out) == before
    assert not tasks(vcprep.slice, raw, out)


def test_an_example_chooses_the_person_and_need_not_stay(podcast, tmp_path):
    raw, out, spans = podcast
    vcprep.slice(raw, out, voice=save(tmp_path / "example/a.wav", says("low", 12, 5)).parent)
    shutil.rmtree(tmp_path / "example")
    more = show(raw / "more.wav", ("host", says("host", 3, 4)), ("low", says("low", 8, 4)))
    vcprep.slice(raw, out)
    assert min(kept_share(out, spans["low"], "show.wav"), kept_share(out, more["low"], "more.wav")) > 0.8
    assert max(kept_share(out, spans["host"], "show.wav"), kept_share(out, more["host"], "more.wav")) < 0.02
    before = contents(out)
    for example, cause in ((save(tmp_path / "hiss.wav", tone(50, 3)), "No voice"), ("typo.wav", "no file or folder")):
        with pytest.raises(vcprep.VcprepError, match=cause):
            vcprep.slice(raw, out, voice=example)
    assert contents(out) == before


def test_what_was_left_out_can_be_taken_back_but_undoing_an_exclusion_does_not(podcast):
    raw, out, spans = podcast
    vcprep.exclude(out, ["show.wav"])
    vcprep.include(out, ["show.wav"])
    assert kept_share(out, spans["host"]) > 0.95 > 0.02 > kept_share(out, spans["low"])
    start, end = spans["low"][1]
    vcprep.include(out, ["show.wav"], start=start + 2, end=end)
    vcprep.include(out, [next(row["id"] for row in manifest(out) if row.get("heard_as") == "person-3")])
    for _ in range(2):
        assert kept_share(out, [(start + 2, end)]) > 0.9 > 0.02 > kept_share(out, [(start, start + 1.9)])
        assert kept_share(out, spans["high"][:1]) > 0.9 > 0.02 > kept_share(out, spans["high"][1:])
        vcprep.slice(raw, out, max_seconds=4)
    vcprep.include(out, everything=True)
    assert all(row["kept"] for row in manifest(out))


def test_turned_off_again_it_is_a_plain_dataset(podcast, tmp_path):
    raw, out, _ = podcast
    assert cli("slice", raw, out, "--voice", "all", "--no-clean").returncode == 0
    vcprep.slice(raw, tmp_path / "plain", sample_rate=RATE)
    assert contents(out) == contents(tmp_path / "plain")


def test_damage_to_what_was_heard_and_to_clips_is_mended(podcast):
    raw, out, _ = podcast
    before = contents(out)
    for path in (*out.glob("heard/**/*.npy"), out / manifest(out)[2]["path"]):
        zero(path)
    vcprep.slice(raw, out)
    assert contents(out) == before


def test_the_path_for_a_card_hears_the_same(podcast, monkeypatch):
    """With torch on the CPU in the card's place."""
    raw, out, _ = podcast
    before, devices, embed = contents(out, "manifest.jsonl"), set(), speaker.embed
    shutil.rmtree(out / "heard")
    monkeypatch.setattr(analysis, "_WORTH_A_GPU_BYTES", 0)
    monkeypatch.setattr(speaker, "embed", lambda banks, device: devices.add(device) or embed(banks, device))
    monkeypatch.setattr(
        "vcprep.pipeline.clips.begin", lambda *_, **__: Context(device=lambda: Device("cpu", ((0, 1),), ""))
    )
    vcprep.slice(raw, out, voice="each")
    vcprep.slice(raw, out, voice="main")
    assert devices == {"cpu"}
    assert contents(out, "manifest.jsonl") == before


def test_the_report_finds_guests_and_music_with_no_flags_and_its_command_mends_them(podcast, tmp_path):
    raw, _, spans = podcast
    vcprep.slice(raw, out := tmp_path / "plain", sample_rate=RATE)
    verdict = vcprep.report(out)
    for row in manifest(out):
        held = {k: sum(max(0, min(b, row["end"]) - max(a, row["start"])) for a, b in own) for k, own in spans.items()}
        assert ("other-speaker" in row["flags"]) == (held["low"] + held["high"] > 0.5), row
        assert ("no-voice" in row["flags"]) == (held["music"] > 2), row
    assert list(verdict.people) == ["person-1", "person-2", "person-3"]
    assert verdict.speakers[0].sound_seconds < 25 < verdict.speakers[0].seconds
    assert verdict.commands[0].endswith("--voice main --clean")
    vcprep.slice(raw, out, voice="main", clean=True)
    assert vcprep.report(out).flags == {}


@pytest.fixture(scope="module")
def faults(models, tmp_path_factory):
    """The faulty takes are the most."""
    folder, random = tmp_path_factory.mktemp("faults"), np.random.default_rng(0)
    names = ("clean", "noisy", "noisy2", "music", "hum", "reverb")
    clean = {name: says("host", 5 * number, 5) for number, name in enumerate(names)}
    added = {"music": band(5) / 3, "hum": tone(50, 5, level=0.01, harmonics=5)}
    added |= {name: random.normal(0, 0.018, 5 * RATE) for name in ("noisy", "noisy2")}
    for name, speech in clean.items():
        sound = in_room(speech, 0.5, 3) if name == "reverb" else speech
        save(folder / f"raw/{name}.wav", sound + added.get(name, 0))
    for name, cleans in (("plain", False), ("cleaned", True)):
        vcprep.slice(folder / "raw", folder / name, clean=cleans, sample_rate=RATE)
        vcprep.report(folder / name)
    return folder, clean


def test_each_fault_gets_its_flag_and_the_one_clean_clip_none(faults):
    for row in manifest(faults[0] / "plain"):
        name = row["source"].removesuffix(".wav").rstrip("2")
        assert row["flags"] == [] if name == "clean" else name in row["flags"], row
        assert "other-speaker" not in row["flags"]


def test_cleaning_helps_where_it_is_needed_with_no_shift_and_touches_nothing_else(faults):
    folder, clean = faults
    for plain, row in zip(manifest(folder / "plain"), manifest(folder / "cleaned"), strict=True):
        name = row["source"].removesuffix(".wav")
        assert (row["start"], row["end"], row["duration"]) == (plain["start"], plain["end"], plain["duration"])
        if name == "clean":
            assert (row["cleaned"], row["digest"]) == ([], plain["digest"])
            continue
        before, after = (soundfile.read(folder / where / row["path"])[0] for where in ("plain", "cleaned"))
        step, gain_db = ("dereverberated", 0.5) if name == "reverb" else ("denoised", 5)
        assert row["cleaned"] == [step]
        assert si_sdr_db(after, clean[name]) > si_sdr_db(before, clean[name]) + gain_db
        assert f"heard/uncleaned/{row['digest']}.mp3" in (folder / "cleaned/report.html").read_text("utf-8")
        assert soundfile.info(folder / f"cleaned/heard/uncleaned/{row['digest']}.mp3").duration == pytest.approx(
            5, 0.05
        )

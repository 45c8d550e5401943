"""Flags, curation and the page."""

import os
import shlex
import shutil

import numpy as np
import pytest
import soxr
from signals import RATE, cli, encode, manifest, phrase, save, talk

import vcprep
from vcprep import VcprepError
from vcprep.stages.quality import duplicates

HOSTILE = "<img src=x onerror=document.title=1> & '#%" if os.name == "posix" else "a & '#%"


def take(seed, **voice):
    return talk(6, seed=seed, noise=5e-4, **voice)[0]


@pytest.fixture(scope="module")
def _faulty(tmp_path_factory):
    raw, random = tmp_path_factory.mktemp("faulty") / "raw", np.random.default_rng(0)
    for seed in range(24):
        save(raw / f"clean{seed}.wav", take(seed))
    save(raw / f"clean {HOSTILE}.wav", take(30))
    save(raw / "clipped.wav", 0.3 * np.clip(8 * take(31), -1, 1))
    save(raw / "noisy.wav", take(32) + random.normal(0, 0.02, 6 * RATE))
    save(raw / "narrowband.wav", soxr.resample(take(33), RATE, 6000), 6000)
    save(raw / "other-speaker.wav", take(34, hz=170, throat=1.35))
    save(
        raw / "unvoiced.wav", random.normal(0, 1, 6 * RATE) * np.convolve(np.abs(take(35)), np.ones(800) / 800, "same")
    )
    encode(raw / "duplicate.mp3", 0.4 * take(5)[int(0.73 * RATE) :], RATE, "mp3", "libmp3lame", bit_rate=40000)
    vcprep.slice(raw, out := raw.with_name("out"))
    vcprep.report(out)
    return out


@pytest.fixture
def faulty(_faulty, tmp_path):
    return shutil.copytree(_faulty, tmp_path / "out")


def excluded(dataset):
    return sorted(row["source"] for row in manifest(dataset) if not row["kept"])


def test_each_planted_fault_gets_its_flag_and_clean_clips_none(_faulty):
    rows = {row["source"].rpartition(".")[0]: row for row in manifest(_faulty)}
    for name, row in rows.items():
        assert row["kept"]
        assert row["flags"] == [] if name.startswith("clean") else name in row["flags"], name
    assert rows["duplicate"]["duplicate_of"] == rows["clean5"]["id"]


def test_a_uniformly_narrow_dataset_gets_one_note_and_no_flags(dataset):
    verdict = vcprep.report(dataset)
    assert "narrowband" not in verdict.flags
    assert verdict.notes == ["The recordings hold nothing above about 8 kHz, so the voice will not either."]


def test_duplicates_are_found_across_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(duplicates, "_SHARD_ROWS", 500)
    random = np.random.default_rng(0)
    marks = [np.column_stack([random.integers(2**33, size=300), np.arange(300)]) for _ in range(40)]
    marks[31], marks[35] = marks[4][60:] - [0, 60], np.concatenate([marks[35][:250], marks[9][250:]])
    assert duplicates.find_duplicates(marks.__getitem__, 40, 100, tmp_path) == {31: 4}


def test_clips_sources_flags_and_lists_can_be_excluded_and_taken_back(faulty, tmp_path):
    by_source = {row["source"]: row for row in manifest(faulty)}
    (listed := tmp_path / "clips.txt").write_text(f"{by_source['clean3.wav']['id']}\r\n\r\n", "utf-16")
    done = cli("exclude", faulty, by_source["clean1.wav"]["path"], "raw\\clean2.wav", listed, "--flag", "clipped")
    assert "4 clips excluded" in done.stdout
    assert excluded(faulty) == ["clean1.wav", "clean2.wav", "clean3.wav", "clipped.wav"]
    with pytest.raises(VcprepError, match="Nothing was changed"):
        vcprep.include(faulty, ["clean1.wav", "typo.wav"])
    assert len(vcprep.include(faulty, everything=True).changed) == 4
    assert excluded(faulty) == []


def test_decisions_survive_slicing_again_where_the_clip_is_unchanged(tmp_path):
    for name in "ab":
        save(tmp_path / f"raw/{name}.wav", phrase(3))
    vcprep.slice(tmp_path / "raw", out := tmp_path / "out")
    vcprep.exclude(out, ["a.wav", "b.wav"])
    save(tmp_path / "raw/b.wav", talk(4, seed=7, hz=230)[0])
    vcprep.slice(tmp_path / "raw", out, lufs=-20, speaker="me")
    assert excluded(out) == ["a.wav"]


def test_exclude_flagged_spares_what_the_user_included_and_exports_obey(faulty, tmp_path):
    vcprep.include(faulty, ["noisy.wav"])
    result = vcprep.export(faulty, tmp_path / "export", to="audiofolder", exclude_flagged=True)
    assert excluded(faulty) == ["clipped.wav", "duplicate.mp3", "narrowband.wav", "other-speaker.wav", "unvoiced.wav"]
    assert result.clips == len(list(tmp_path.glob("export/**/*.wav"))) == 26


@pytest.fixture
def page(faulty, tab):
    tab.goto((faulty / "report.html").as_uri())
    return tab


def test_the_page_filters_plays_and_yields_a_list_by_keyboard(page, faulty, tmp_path):
    assert "enough to try" in page.inner_text("#verdict").lower()
    page.fill("#search", HOSTILE)
    assert page.text_content("#table tbody .name") == f"clean {HOSTILE}.wav"
    assert page.title() == "out · vcprep report"
    page.press("#table .play", "Space")
    page.wait_for_function("player.currentTime > 0 && document.querySelector('#table img').naturalWidth > 0")

    page.fill("#search", "")
    page.select_option("#filter", "clean")
    page.press("th[data-key=source] button", "Enter")
    page.focus("#table tbody input")
    for key in ("ArrowDown", "Space", "ArrowDown", "Space"):
        page.keyboard.press(key)
    with page.expect_download() as download:
        page.press("#save", "Enter")
    download.value.save_as(tmp_path / "clips.txt")
    vcprep.exclude(faulty, [tmp_path / "clips.txt"])
    assert excluded(faulty) == ["clean0.wav", "clean1.wav"]


@pytest.mark.skipif(os.name == "nt", reason="the command is split as a POSIX shell would")
def test_ticks_outlast_a_reload_and_the_command_works_as_shown_after_a_move(page, faulty):
    page.select_option("#filter", "clipped")
    page.check("#table tbody input")
    page.goto("data:text/html,elsewhere")
    page.go_back()
    page.reload()
    assert page.input_value("#filter") == "clipped" and page.is_checked("#table tbody input")
    cli(*shlex.split(page.input_value("#command"))[1:])
    assert excluded(faulty) == ["clipped.wav"]
    page.evaluate("dispatchEvent(new Event('focus'))")
    page.click("text=Load the new one")
    page.wait_for_selector("#table tr.out")
    assert page.is_hidden("#ticked")


def test_a_duplicate_names_and_plays_its_original_and_one_sound_stops_another(page):
    page.select_option("#filter", "duplicate")
    assert "clean5.wav" in page.inner_text(".original")
    page.click("#table .lead .play")
    page.click(".original .play")
    page.wait_for_function("player.currentTime > 0 && player.src.includes('clean5')")
    assert page.locator("audio").count() == page.locator(".play[aria-pressed=true]").count() == 1


def test_names_sort_by_their_numbers_and_the_focused_row_is_never_covered(page):
    page.set_viewport_size({"width": 360, "height": 640})
    page.select_option("#filter", "clean")
    page.click("th[data-key=source] button")
    assert page.locator("#table tbody .name").all_text_contents()[1:13] == [f"clean{n}.wav" for n in range(12)]
    page.press("#table tbody input", "Space")
    page.wait_for_function("document.documentElement.style.getPropertyValue('--covered') > '12px'")
    for _ in range(6):
        page.keyboard.press("ArrowDown")
        row, panel = (page.locator(each).bounding_box() for each in ("#table tr.current", "#ticked"))
        assert row["y"] + row["height"] <= panel["y"] + 1
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_after_a_new_slice_the_page_says_that_it_is_stale_and_why_a_clip_does_not_play(tab, tmp_path):
    save(tmp_path / "raw/a.wav", talk(12)[0])
    vcprep.slice(tmp_path / "raw", out := tmp_path / "out")
    vcprep.report(out)
    vcprep.slice(tmp_path / "raw", out)
    tab.goto((out / "report.html").as_uri(), wait_until="networkidle")
    assert tab.is_hidden("#stale")
    vcprep.slice(tmp_path / "raw", out, speaker="other")
    tab.reload()
    tab.wait_for_selector("#stale >> text=vcprep report")
    tab.click("#table .play")
    tab.wait_for_selector("#toast >> text=cannot be played")


def test_a_short_run_has_a_curve_and_samples(tab, ready):
    vcprep.train(ready, max_steps=12)
    tab.goto((ready / "report.html").as_uri())
    assert len(tab.get_attribute(".run polyline", "points").split()) == 10
    tab.click(".play:text('Disguised')")
    tab.wait_for_function("player.currentTime > 0")

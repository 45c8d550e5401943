"""Flags, curation and the page."""

import os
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
    save(tmp_path / "raw/b.wav", phrase(4))
    vcprep.slice(tmp_path / "raw", out, lufs=-20, speaker="me")
    assert excluded(out) == ["a.wav"]


def test_exclude_flagged_spares_what_the_user_included_and_exports_obey(faulty, tmp_path):
    vcprep.include(faulty, ["noisy.wav"])
    result = vcprep.export(faulty, tmp_path / "export", to="audiofolder", exclude_flagged=True)
    assert excluded(faulty) == ["clipped.wav", "duplicate.mp3", "narrowband.wav", "other-speaker.wav", "unvoiced.wav"]
    assert result.clips == len(list(tmp_path.glob("export/**/*.wav"))) == 26


@pytest.fixture
def page(faulty):
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
        page, problems = browser.new_page(offline=True), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request",
            lambda request: request.url.startswith(("file:", "data:", "blob:")) or problems.append(request.url),
        )
        page.goto((faulty / "report.html").as_uri())
        yield page
        assert problems == []


def test_the_page_filters_plays_and_yields_a_list_by_keyboard(page, faulty, tmp_path):
    assert "enough to try" in page.inner_text("#verdict").lower()
    page.fill("#search", HOSTILE)
    assert page.inner_text("#table tbody .name") == f"clean {HOSTILE}.wav"
    assert page.title() == "out · vcprep report"
    page.press(".play", "Space")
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

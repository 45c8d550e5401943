"""Reviewing clips, in real Chromium."""

import shutil

import pytest
from serving import go_to, serve, wait_for
from signals import manifest, save, talk

import vcprep


@pytest.fixture(scope="module")
def _many(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    save(folder / "raw/a.wav", talk(70)[0])
    save(folder / "raw/z.wav", (12 * talk(3, seed=4)[0]).clip(-1, 1))
    vcprep.slice(folder / "raw", folder / "out", max_seconds=3)
    vcprep.report(folder / "out")
    return folder / "out"


@pytest.fixture
def out(_many, tab, tmp_path):
    """More than a page of clips, on the Clips screen. The last recording is distorted."""
    with serve(copy := shutil.copytree(_many, tmp_path / "out")) as server:
        tab.goto(server.address)
        go_to(tab, "Clips")
        tab.wait_for_selector(".wave polyline")
        yield copy


def marked(tab):
    return tab.get_attribute("#table tr.current", "data-id")


def saved(tab, out):
    """Wait until all is saved, and return the ids of the excluded clips."""
    tab.wait_for_selector("#saved:has-text('kept')", timeout=120_000)
    return [row["id"] for row in manifest(out) if not row["kept"]]


def test_the_worst_come_first_and_keys_act_only_on_a_clip_in_sight(tab, out):
    rows = {row["id"]: row for row in manifest(out)}
    doubtful = sum(bool(row["flags"]) for row in rows.values())
    first = marked(tab)
    assert "clipped" in rows[first]["flags"] and tab.inner_text("#left").startswith(f"{doubtful} doubt")
    tab.keyboard.press("k")
    assert saved(tab, out) == [] and not (out / "decisions.jsonl").exists()
    tab.reload()
    tab.wait_for_selector(f"#left:has-text('{len(rows) - 1} ')")
    assert tab.get_attribute("#table tbody tr", "data-id") != first

    tab.mouse.wheel(0, 5000)
    wait_for(lambda: tab.evaluate("scrollY") > 1000)
    tab.keyboard.press("x")  # this only brings the clip back into sight
    assert saved(tab, out) == []
    tab.click("#clip-pages >> text=Next")
    on_second_page = tab.get_attribute("#table tbody tr", "data-id")
    tab.keyboard.press("x")
    assert saved(tab, out) == [on_second_page]

    tab.fill("#search", "nothing is called this")
    tab.click("#left")
    tab.keyboard.press("x")
    tab.fill("#search", first)
    tab.click("#left")
    tab.keyboard.press("x")
    assert sorted(saved(tab, out)) == sorted([on_second_page, first])


def test_undo_restores_the_decisions_as_they_were(tab, out):
    tab.keyboard.press("x")
    excluded, before = saved(tab, out), (out / "decisions.jsonl").read_bytes()
    tab.click("text=Keep all shown")
    assert saved(tab, out) == [] and tab.inner_text("#left") == "Every kept clip has been reviewed."
    tab.click("button:text('Undo')")
    assert saved(tab, out) == excluded != [] and (out / "decisions.jsonl").read_bytes() == before
    assert f"{len(manifest(out)) - 1} " in tab.inner_text("#left")


def test_a_text_stays_a_draft_through_a_click_and_a_reload(tab, out):
    edited = marked(tab)
    tab.keyboard.press("e")
    tab.keyboard.type("Half a")
    tab.click("#table tbody tr:nth-child(2) >> text=Exclude")
    assert len(saved(tab, out)) == 1 and not any(row.get("text") for row in manifest(out))
    tab.reload()
    tab.wait_for_selector("#left:has-text('1 text not saved')")
    tab.press("textarea", "End")
    tab.keyboard.type(" sentence.")
    tab.click("button:text('Save')")
    saved(tab, out)
    assert {row["id"]: row["text"] for row in manifest(out) if row.get("text")} == {edited: "Half a sentence."}

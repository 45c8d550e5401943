"""The waveform editor, in real Chromium."""

import numpy as np
import pytest
from serving import go_to, serve, wait_for
from signals import manifest
from texts import phrases

import vcprep


@pytest.fixture
def out(tab, tmp_path):
    """Three clips with a pause of 3 s between them, on the Clips screen."""
    phrases(tmp_path / "raw")
    vcprep.slice(tmp_path / "raw", tmp_path / "out", jobs=1)
    with serve(tmp_path / "out") as server:
        tab.goto(server.address)
        go_to(tab, "Clips")
        tab.wait_for_selector(".wave polyline")
        yield tmp_path / "out"


def kept(tab, out):
    """Wait until the page shows the dataset's clips, and return the spans of the kept ones."""
    tab.wait_for_selector("dialog", state="detached", timeout=120_000)
    tab.wait_for_selector("#saved:has-text('kept')", timeout=120_000)
    shown = "rows => rows.map((row) => row.dataset.id).sort()"
    wait_for(lambda: tab.eval_on_selector_all("#table tbody tr", shown) == sorted(row["id"] for row in manifest(out)))
    return np.array([(row["start"], row["end"]) for row in manifest(out) if row["kept"]])


def played_s(tab):
    tab.keyboard.press("Space")
    seconds = wait_for(lambda: tab.evaluate("player.duration || 0"))
    tab.keyboard.press("Space")
    return seconds


def mend(tab, *keys):
    tab.keyboard.press("m")
    tab.wait_for_selector(".editor polyline")
    for key in keys:
        tab.keyboard.press(key)


def test_a_clip_is_mended_by_keyboard_and_by_mouse_and_each_step_is_undone(tab, out):
    before, rows = kept(tab, out), manifest(out)
    (start, end), second_end = before[0], before[1, 1]
    mend(tab, "ArrowUp", "ArrowRight", "x", "b")  # X must not reach the review behind it
    assert kept(tab, out)[0] == pytest.approx([start + 0.55, end])
    mend(tab, "j")  # the trimmed clip is still the marked one
    assert kept(tab, out)[0] == pytest.approx([start + 0.55, second_end])
    mend(tab, "j")
    tab.wait_for_selector("dialog [role=alert]:has-text('would last')", timeout=120_000)

    box, seconds = tab.locator(".editor").bounding_box(), second_end - start - 0.55
    tab.mouse.move(box["x"] + box["width"] / seconds, box["y"] + 20)
    tab.mouse.down()
    tab.mouse.move(box["x"] + 7 * box["width"] / seconds, box["y"] + 40, steps=3)
    tab.mouse.up()
    assert tab.is_disabled("button:has-text('Split here')")
    tab.click("button:has-text('Cut out')")
    wanted = [(start + 0.55, start + 1.55), (start + 7.55, second_end), before[2]]
    assert kept(tab, out) == pytest.approx(np.array(wanted), abs=0.03)
    assert "--cut" in tab.inner_text("#last-command")

    for _ in range(3):
        tab.keyboard.press("u")
        kept(tab, out)
    assert [(row["id"], row["digest"], row["kept"]) for row in manifest(out)] == [
        (row["id"], row["digest"], True) for row in rows
    ]
    assert played_s(tab) == pytest.approx(end - start, abs=0.01)
    mend(tab, "j")
    kept(tab, out)
    assert played_s(tab) == pytest.approx(second_end - start, abs=0.01)  # at the same path
    tab.click("#wave button:has-text('Mend')")
    tab.click(".editor")
    tab.click("button:has-text('Split here')")
    assert kept(tab, out)[:2, 1] == pytest.approx([(start + second_end) / 2, second_end], abs=0.02)

"""Choosing whose voice to keep, in real Chromium and with the real models."""

import pytest
from scenes import kept_share, says, show
from serving import finish, go_to, serve
from signals import RATE, manifest, save

import vcprep

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("models")]


def test_a_new_project_of_two_equals_asks_whose_voice_and_undo_leaves_that_choice_free(tab, tmp_path):
    spans = show(tmp_path / "talk.wav", *((who, says(who, at_s, 5)) for at_s in (0, 5) for who in ("host", "low")))
    out = tmp_path / "home/My voice"
    with serve(out.parent) as server:
        tab.goto(server.address)
        tab.set_input_files("input[type=file]", tmp_path / "talk.wav")
        tab.click("dialog button:text('Begin')")
        finish(tab)
        for step in ("Use", "Train", "Voice"):
            go_to(tab, step)
            tab.wait_for_selector("text=No one clearly speaks most")
        names = {
            who: next(r["heard_as"] for r in manifest(out) if r["start"] < own[0][0] + 2 < r["end"])
            for who, own in spans.items()
        }
        for who, other in (("host", "low"), ("low", "host")):
            tab.click(f"#people .entry:has-text('{names[who]}') >> text=Keep only this voice")
            tab.wait_for_selector(f"#people .entry:has-text('{names[who]}') .good", timeout=120_000)
            assert kept_share(out, spans[who]) > 0.85 > 0.02 > kept_share(out, spans[other])
            go_to(tab, "Clips")
            for button in ("Keep all shown", "Undo"):
                tab.click(f"button:text('{button}')")
                tab.wait_for_selector("#saved:has-text('kept')", timeout=120_000)
            go_to(tab, "Voice")


def test_folders_of_one_voice_are_parted_and_joined(tab, tmp_path):
    save(tmp_path / "raw/day1/a.wav", says("host", 0, 9))
    save(tmp_path / "raw/day2/a.wav", says("host", 10, 9))
    vcprep.slice(tmp_path / "raw", out := tmp_path / "out", voice="auto", sample_rate=RATE)
    with serve(out) as server:
        tab.goto(server.address)
        go_to(tab, "Voice")
        tab.wait_for_selector("text=has not listened to all the clips")
        tab.click("text=Check the clips")
        tab.wait_for_selector("text=day1, day2 hold the same voice", timeout=120_000)
        tab.click("text=Make each folder a speaker")
        tab.wait_for_selector("text=These are all one speaker", timeout=120_000)
        assert {row["speaker"] for row in manifest(out)} == {"day1", "day2"}
        tab.click("text=These are all one speaker")
        tab.wait_for_selector("text=Make each folder a speaker", timeout=120_000)
        assert {row["speaker"] for row in manifest(out)} == {"voice"}

"""The main paths, in real Chromium."""

import os

import soundfile
from serving import finish, go_to, serve, wait_for
from signals import manifest, save, talk

import vcprep

MARKUP = "<img src=x onerror=document.title=1>"


def test_dropped_files_become_clips_that_are_reviewed_by_keyboard(tab, tmp_path):
    save(tmp_path / "talk.wav", talk(30)[0])
    with serve(tmp_path / "home") as server:
        tab.goto(server.address)
        tab.wait_for_selector("#machine >> text=Training will run", timeout=120_000)
        tab.set_input_files("input[type=file]", tmp_path / "talk.wav")
        tab.fill("#project-name", "talk voice")
        tab.keyboard.press("Enter")
        finish(tab)
        tab.click("text=Next: review the clips")
        out = tmp_path / "home/talk voice"

        def kept():
            return [row["kept"] for row in manifest(out)][:3]

        tab.wait_for_selector(".wave polyline")
        tab.click("th >> text=Recording")
        tab.click("#table tbody tr >> text=at 0:0")
        for key in ("x", "x", "x", "u"):
            tab.keyboard.press(key)
        wait_for(lambda: kept() == [False, False, True] and "kept" in tab.inner_text("#saved"))
        assert "excluded" in tab.inner_text(".wave")

        tab.keyboard.press("e")
        tab.keyboard.type(MARKUP)
        tab.keyboard.press("Enter")
        wait_for(lambda: manifest(out)[2].get("text") == MARKUP)
        tab.reload()
        assert tab.locator(".words").nth(2).inner_text() == MARKUP and tab.title() == "talk voice · vcprep"

        vcprep.include(out, everything=True)  # as from a terminal
        tab.wait_for_selector("#table tr.out", state="detached")
        tab.set_viewport_size({"width": 360, "height": 700})
        for step in ("Overview", "Voice", "Clips", "Train", "Use"):
            go_to(tab, step)
            assert tab.evaluate("document.documentElement.scrollWidth") == 360, step


def test_a_failure_shows_its_cause_and_remedy(tab, tmp_path):
    (raw := tmp_path / (MARKUP if os.name == "posix" else "a & b")).mkdir()
    with serve(tmp_path / "home") as server:
        tab.goto(server.address)
        tab.click("text=Choose a folder")
        tab.wait_for_selector("dialog .scrolls button")
        tab.fill("#folder-path", f'"{raw}"')
        tab.click("text=Use this folder")
        tab.click("text=Try anyway")
        finish(tab, "that did not work")
        assert f"{raw} holds no recordings. Put audio or video files in it" in tab.inner_text("#job")


def test_training_outlasts_a_reload_and_its_voice_converts_a_file(tab, ready, tmp_path):
    save(tmp_path / "hello.wav", talk(3)[0])
    with serve(ready) as server:
        tab.goto(server.address)
        tab.click("#steps >> text=Train")
        tab.click("text=Start training")
        tab.wait_for_selector("#job >> text=Stop")
        tab.reload()
        tab.wait_for_selector("#loss svg", timeout=120_000)
        tab.wait_for_selector("#load >> text=Memory")
        tab.click("#job button:text('Stop')")
        finish(tab, "stopped")
        tab.dblclick("text=Go on training")
        go_to(tab, "Use")
        tab.set_input_files("input[type=file]", tmp_path / "hello.wav")
        finish(tab, "waits its turn")
        assert tab.locator("#job strong").all_inner_texts() == ["Training", "Converting hello.wav: waits its turn"]
        tab.click("#job button:text('Stop')")
        finish(tab)
        tab.click("#conversions .result .play")
        wait_for(lambda: tab.evaluate("player.currentTime") > 0)
        with tab.expect_download() as download:
            tab.click("#conversions >> text=Download")
        assert soundfile.info(download.value.path()).duration == soundfile.info(tmp_path / "hello.wav").duration
        with tab.expect_download() as download:
            tab.click("text=Download the model")
        assert download.value.path().read_bytes() == (ready / "runs/builtin/model.safetensors").read_bytes()
        tab.click("#steps >> text=Overview")
        tab.click("button:has-text('Free ')")
        tab.wait_for_selector("text=There is nothing to free", timeout=120_000)
        assert not list(ready.glob("features/content-*/*/*"))

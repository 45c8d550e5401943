"""Making, renaming, moving and deleting projects, in real Chromium."""

import shutil

import psutil
import pytest
from serving import finish, go_to, serve, wait_for
from signals import contents, manifest, save, talk

import vcprep
from vcprep.web.notes import read_notes


def choose(tab, folder):
    tab.click("button:text('Choose a folder')")
    tab.wait_for_selector("dialog .scrolls button")
    if folder:
        tab.fill("#folder-path", str(folder)[:-1])
        tab.keyboard.type(str(folder)[-1])
    tab.click("text=Use this folder")


@pytest.mark.skipif(not psutil.LINUX, reason="elsewhere, the test would fill the real trash")
def test_a_project_is_named_found_again_renamed_followed_and_moved_to_the_trash(tab, tmp_path):
    save((raw := tmp_path / "Music") / "monday/a.wav", talk(6)[0])
    home, recordings = tmp_path / "projects", contents(raw, "**/*")
    with serve(home, HOME=str(tmp_path), XDG_DATA_HOME=str(tmp_path / "share")) as server:
        tab.goto(server.address)
        choose(tab, None)
        tab.wait_for_selector("dialog >> text=holds vcprep's own projects too")
        tab.keyboard.press("Escape")
        choose(tab, raw)
        tab.wait_for_selector("dialog >> text=monday: 1")
        assert not home.exists()
        tab.fill("#project-name", "Ann")
        tab.click("dialog button:text('Begin')")
        finish(tab)

        tab.click("#brand")
        choose(tab, raw)
        tab.wait_for_selector(".state:text('Too little')")
        assert [path.name for path in home.iterdir()] == ["Ann"]
        tab.click("button:text('Rename')")
        tab.keyboard.type("Ann, singing")
        tab.keyboard.press("Enter")
        tab.wait_for_selector("h1:text('Ann, singing')")
        (home / "Ann, singing").rename(home / "Anna")
        tab.wait_for_selector("h1:text('Anna')")

        save(raw / "monday/b.wav", talk(6, seed=2)[0])
        tab.wait_for_selector(".notice:has-text('1 new') >> text=Bring the clips up to date")
        (raw / "monday/b.wav").unlink()
        tab.wait_for_selector(".notice", state="detached")

        tab.click("button:text('Delete')")
        tab.click("text=Move to the trash")
        tab.wait_for_selector("text=There are none yet")
    assert manifest(tmp_path / "share/Trash/files/Anna") and contents(raw, "**/*") == recordings


@pytest.mark.heavy
def test_a_copy_asks_for_its_recordings_and_one_that_is_gone_is_dropped(tab, tmp_path):
    save(tmp_path / "raw/a.wav", talk(6)[0])
    vcprep.slice(tmp_path / "raw", tmp_path / "first")
    with serve(tmp_path / "home") as server:
        tab.goto(server.address)
        copy = shutil.copytree(tmp_path / "first", tmp_path / "home/copy")
        tab.click("#projects >> text='copy'")
        go_to(tab, "Clips")
        tab.click("text=Cut where sentences end")  # whatever slices asks for them first
        wait_for(lambda: tab.input_value("#folder-path") == str(tmp_path / "raw"))
        tab.keyboard.press("Escape")
        go_to(tab, "Voice")
        assert "No doubtful clips" not in tab.inner_text("#screen") and "Not checked yet" in tab.inner_text("#screen")
        tab.click("text=Yes, use them")
        finish(tab)
        tab.wait_for_selector(".notice", state="detached")
        shutil.rmtree(copy)
        tab.wait_for_selector("text=There are none yet")


def test_a_failed_upload_can_be_made_again_and_what_was_skipped_is_in_plain_sight(tab, tmp_path):
    save(tmp_path / "take.wav", talk(6)[0])
    shutil.make_archive(tmp_path / "more", "zip", tmp_path, "take.wav")
    with serve(tmp_path / "home") as server:
        tab.goto(server.address)
        tab.route("**/recordings?*", lambda route: route.abort(), times=1)
        tab.set_input_files("input[type=file]", tmp_path / "take.wav")
        tab.click("dialog button:text('Begin')")
        assert "take.wav: The copying was cut off" in tab.inner_text(".notice")
    with serve(tmp_path / "home", VCPREP_CACHE=str(tmp_path / "new cache")) as server:
        tab.goto(server.address)
        tab.click("#projects >> text='My voice'")
        tab.wait_for_selector("text=has no clips yet")
        tab.set_input_files("input[type=file]", [tmp_path / "take.wav", tmp_path / "more.zip"])
        finish(tab)
        go_to(tab, "Overview")
        assert "more.zip" in tab.inner_text(".troubles")
        tab.wait_for_selector("text=Copies of the files that you dropped")
        with tab.expect_popup() as opened:
            tab.click("text=Open the report")
        opened.value.click("#table .play")
        wait_for(lambda: opened.value.evaluate("player.currentTime") > 0)


def test_work_that_a_power_cut_ended_is_named_until_that_is_acknowledged(tab, dataset):
    with serve(dataset) as server:
        server.ask(f"{server.project}/jobs", {"action": "train"})
        wait_for(lambda: read_notes(dataset).unfinished and server.descendants())
        for process in (psutil.Process(server.process.pid), *server.descendants()):
            process.kill()
    with serve(dataset) as server:
        tab.goto(server.address)
        tab.click(".notice:has-text('Training did not finish') >> text=Go on from there")
        tab.wait_for_selector("text=Start training")
        tab.click(".notice button:text('Close')")
        tab.wait_for_selector("text=did not finish", state="detached")

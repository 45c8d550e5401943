"""Models, conversions and exports, in real Chromium."""

import os
import shutil
import sys
import zipfile

import fake_trainers
import pytest
from serving import finish, go_to, serve, wait_for
from signals import save, talk

import vcprep
from vcprep.exports.completion import mark_unfinished
from vcprep.voice.model.archive import read_metadata


def labels(tab):
    return sorted(tab.locator(".result .grow").all_inner_texts())


@pytest.mark.heavy
def test_every_model_converts_each_result_says_what_made_it_and_a_checkpoint_can_be_chosen(tab, ready, tmp_path):
    for steps in (2, 4):
        vcprep.train(ready, max_steps=steps)
    shutil.copytree(ready / "runs/builtin", ready / "runs/builtin-old-1")  # as "Begin a new model" leaves it
    old_step = read_metadata(model := ready / "runs/builtin/model.safetensors").step
    whole = save(tmp_path / "hello.wav", talk(4)[0]).read_bytes()
    (tmp_path / "hello.wav").write_bytes(whole[: len(whole) // 2])
    with serve(ready) as server:
        tab.goto(server.address)
        go_to(tab, "Train")
        tab.click("#checkpoints >> text=Use this")
        finish(tab)
        tab.wait_for_selector("#verdict:has-text('as you chose')")
        step = read_metadata(model).step
        assert step != old_step
        tab.click("#checkpoints .play")
        wait_for(lambda: tab.evaluate("player.currentTime") > 0)
        tab.select_option("#trainer", "rvc")
        tab.wait_for_selector("text=There is no loss curve yet")

        go_to(tab, "Use")
        tab.set_input_files("input[type=file]", tmp_path / "hello.wav")
        finish(tab)
        assert "that much was converted" in tab.inner_text(".troubles")
        tab.select_option("#pitch", "12")
        tab.click("text=With every model")
        wait_for(lambda: len(labels(tab)) == 3, 300)
        assert labels(tab) == [
            f"Built-in voice 1, step {old_step}, ann, pitch +12 semitones",
            f"Built-in voice 2, step {step}, ann, pitch +12 semitones",
            f"Built-in voice 2, step {step}, ann, pitch matched",
        ]

        tab.click("text=Make a pack to share")
        tab.keyboard.type("My own voice.")
        tab.keyboard.press("Enter")
        with tab.expect_download(timeout=120_000) as download:
            tab.click("text=Download the pack", timeout=120_000)
        assert b"My own voice." in zipfile.ZipFile(download.value.path()).read("README.txt")


@pytest.mark.heavy
def test_another_trainers_model_converts(tab, dataset, tiny_hubert, tmp_path, monkeypatch):
    fake_trainers.install(kind := "so-vits-svc-fork", home := tmp_path / "trainer")
    monkeypatch.setenv("FAKE_PYTHON", sys.executable)
    monkeypatch.setenv("FAKE_MOOD", "fine")
    monkeypatch.setenv("PYTHONPATH", str(home), prepend=os.pathsep)
    options = {"trainer_path": home, "trainer_python": sys.executable, "encoder": tiny_hubert, "device": "cpu"}
    options |= {"allow_encoder_mismatch": True, "from_scratch": True, "batch_size": 1, "epochs": 2, "jobs": 1}
    fake_trainers.save_model(kind, vcprep.train(dataset, trainer=kind, **options).model)
    with serve(dataset) as server:
        tab.goto(server.address)
        tab.click("button:text('Rename')", timeout=120_000)  # its trainer must still be found
        tab.keyboard.type("renamed")
        tab.keyboard.press("Enter")
        tab.wait_for_selector("h1:text('renamed')")
        go_to(tab, "Use")
        tab.set_input_files("input[type=file]", save(tmp_path / "hello.wav", talk(3)[0]))
        finish(tab)
        assert wait_for(lambda: labels(tab))[0].startswith(f"{kind}, step ")


def test_installing_is_asked_for_and_an_export_is_offered_only_when_whole(tab, dataset):
    mark_unfinished(dataset / "exports/lhotse")
    with serve(dataset) as server:
        asked = []

        def note(route):  # no job is started, so nothing is downloaded
            if (request := route.request.post_data_json).get("only_show"):
                return route.continue_()
            asked.append(request)
            return route.fulfill(json=[])

        tab.route("**/jobs?*", note)
        tab.goto(server.address)
        go_to(tab, "Train")
        tab.select_option("#trainer", "applio")
        for answer in ("Cancel", "Install, and train"):
            tab.click("text=Start training")
            assert all(fact in tab.inner_text("dialog") for fact in (" GB", "github.com/IAHispano", "Licence: MIT"))
            tab.click(f"dialog >> text='{answer}'")
        go_to(tab, "Use")
        assert [(request["trainer"], request["yes"]) for request in asked] == [("applio", True)]
        assert server.ask(f"{server.project}/jobs", asked[0] | {"only_show": True})["commands"][0].endswith("--yes")

        assert tab.inner_text("#exports").split() == ["Lhotse", "not", "finished", "Finish", "it"]
        assert server.request("GET", f"{server.project}/export", to="lhotse")[0] == 409
        tab.select_option("#card", "RTX 4090")
        tab.wait_for_selector(".command:has-text('RTX 4090 linux')")

"""`install`, of a fake Applio from a server on loopback. uv is left out: `make test-trainers` runs it."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import fake_trainers
import mirror as mirrors
import pytest
from machines import T4
from signals import VCPREP

import vcprep
from vcprep import VcprepError
from vcprep.runtime import files
from vcprep.runtime.machine import drivers
from vcprep.runtime.questions import InstallQuestion
from vcprep.trainers import applio, installing, places
from vcprep.trainers.base import TrainOptions
from vcprep.trainers.rvc_family import PRETRAINED

needs_a_shell = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for its Python is a shell script")


@pytest.fixture(autouse=True)
def _own_data(tmp_path, monkeypatch):
    monkeypatch.setenv("VCPREP_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def mirror(home, tiny_hubert, tmp_path, monkeypatch):
    fake_trainers.install("applio 3.6.4", source := tmp_path / "source")
    contents, recipe = mirrors.contents_of(source), applio.PROGRAM.recipe
    recipe = replace(recipe, source=replace(recipe.source, sha256=installing.digest_of(contents)))
    recipe = replace(recipe, weights={k: v for k, v in recipe.weights.items() if "32k" not in k and "48k" not in k})
    monkeypatch.setattr(applio, "PROGRAM", replace(applio.PROGRAM, recipe=recipe))
    monkeypatch.setattr(installing, "_TRIES", 1)
    monkeypatch.setattr(files, "free_bytes", lambda folder: 2**40)
    monkeypatch.setenv("FAKE_MODEL", str(fake_trainers.save_model("applio", tmp_path / "model.pth")))
    monkeypatch.delenv("VCPREP_OFFLINE")

    def run_uv(context, meter, folder, arguments):
        files.write_text(python := folder / ".venv/bin/python", f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
        python.chmod(0o755)

    monkeypatch.setattr(installing, "_run_uv", run_uv)
    held = dict.fromkeys(PRETRAINED, mirrors.saved({})) | mirrors.encoder_files(tiny_hubert)
    with mirrors.serving(held | {f"{recipe.source.commit}.zip": mirrors.archive_of(contents)}, monkeypatch) as mirror:
        yield mirror


def test_a_missing_trainer_is_offered_before_any_work(tmp_path):
    done = subprocess.run([*VCPREP, "run", "raw", "out", "--trainer", "applio"], capture_output=True, encoding="utf-8")
    assert done.returncode == 1
    for words in ("Applio 3.6.4", "GB", "github.com/IAHispano/Applio", "MIT", "vcprep install applio --yes"):
        assert words in done.stderr
    assert not (tmp_path / "out").exists() and not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("system", "cards", "torch"),
    [
        ("windows", [], "2.11.0+cpu"),
        ("macos", [], "2.11.0"),
        ("linux", [T4], "2.11.0+cu130"),
        ("windows", [replace(T4, name="GTX 1060", capability="6.1")], "2.11.0+cu126"),
    ],
)
def test_the_offer_names_the_torch_that_the_card_needs(monkeypatch, system, cards, torch):
    monkeypatch.setattr(drivers, "operating_system", lambda: system)
    monkeypatch.setattr(drivers, "find_gpus", lambda: cards)
    with pytest.raises(InstallQuestion) as question:
        vcprep.install("rvc")
    assert question.value.offer.torch == torch


@needs_a_shell
def test_it_goes_on_after_a_cut_is_found_and_leaves_the_users_models(mirror):
    mirror.cut.add("pytorch_model.bin")
    with pytest.raises(VcprepError, match="could not be downloaded"):
        vcprep.install("applio", yes=True)
    assert not places.is_installed("applio")
    mirror.cut.clear()
    mirror.asked.clear()
    result = vcprep.install("applio", yes=True)
    ((name, first),) = mirror.asked
    assert (name, first > 0, result.steps >= 3) == ("pytorch_model.bin", True, True)
    home = Path(result.folder)
    assert not list(home.glob("logs/*")) and not (home / installing.DOWNLOADS).exists()
    options = TrainOptions()
    assert places.find(applio.PROGRAM.locate, "applio", options, places.Use()).folder == home

    files.write_text(model := home / "logs/ann/ann_1e_3s.pth", "hours of training")
    files.write_text(edited := home / "rvc/train/train.py", "my own changes")
    assert set(vcprep.install("applio", remove=True).kept) == {str(model), str(edited)}
    assert not places.is_installed("applio")


def test_other_code_than_the_makers_is_not_unpacked(mirror):
    name = next(name for name in mirror.held if name.endswith(".zip"))
    mirror.held[name] = mirrors.archive_of({"rvc/train/train.py": b"print()"})
    with pytest.raises(VcprepError, match="not its makers' code"):
        vcprep.install("applio", yes=True)
    assert not list(files.list_files(places.home_of("applio")))


def test_an_error_page_is_not_kept_as_weights(mirror):
    mirror.held["f0G40k.pth"] = b"<html>Sign in to this network</html>"
    with pytest.raises(VcprepError, match="not a model's file"):
        vcprep.install("applio", yes=True)
    assert not list(places.home_of("applio").rglob("f0G40k*"))


@needs_a_shell
@pytest.mark.heavy
def test_a_trainer_that_does_not_train_is_not_installed(mirror, monkeypatch):
    monkeypatch.setenv("FAKE_MOOD", "fail")
    with pytest.raises(VcprepError, match=r"(?s)did not train.*KeyError"):
        vcprep.install("applio", yes=True)
    assert not places.is_installed("applio")

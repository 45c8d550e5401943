"""Models, and what `convert` writes: nothing is replaced that cannot be made again."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from signals import contents, holds, manifest, phrase, said, save, talk, tone, zero

import vcprep
from vcprep.runtime import files


@pytest.fixture(scope="module")
def _trained(_prepared, tmp_path_factory):
    folder = shutil.copytree(_prepared, tmp_path_factory.mktemp("kept") / "out")
    for steps in (2, 4):
        vcprep.train(folder, max_steps=steps)
    return folder


@pytest.fixture
def out(_trained, tmp_path):
    return shutil.copytree(_trained, tmp_path / "out")


@pytest.mark.parametrize(("gone", "from_scratch"), [("*", False), ("*", True), ("step-4*", False)])
def test_a_model_that_no_checkpoint_can_make_again_is_kept(out, gone, from_scratch):
    model = (out / "runs/builtin/model.safetensors").read_bytes()
    for path in (out / "runs/builtin/checkpoints").glob(gone):
        path.unlink()
    assert "is now" in said(vcprep.train, out, max_steps=3, from_scratch=from_scratch)
    assert holds(out, model)


def test_a_resumed_run_aims_at_the_pitch_of_todays_clips(out, tmp_path):
    save(tmp_path / "raw/ann/low.wav", talk(26, seed=3, hz=150)[0])
    vcprep.slice(tmp_path / "raw", out, replace=True, jobs=1)
    assert vcprep.train(out, max_steps=5).resumed_from == 4
    vcprep.convert(out, save(tmp_path / "in.wav", phrase(3, hz=100)), tmp_path / "o.wav", speaker="ann")
    f0_hz = vcprep.track_pitch(*soundfile.read(tmp_path / "o.wav"))[1]
    assert np.median(f0_hz[f0_hz > 0]) == pytest.approx(150, rel=0.1)


def test_a_folder_is_converted_around_the_users_files_and_long_names(out, tmp_path):
    long = "n" * (251 if os.name != "nt" else 20)
    for name in ("x.wav", f"{long}.wav", f"{long}.mp3"):
        save(tmp_path / "say" / name, phrase(0.5))
    files.write_bytes(tmp_path / "dest/x.wav", b"mine")
    for transpose in (0, 3):
        assert (
            len(
                vcprep.convert(
                    out, tmp_path / "say", tmp_path / "dest", speaker="ann", transpose=transpose, format="wav"
                ).files
            )
            == 3
        )
    assert len(list(tmp_path.glob("dest/*"))) == 4
    assert (tmp_path / "dest/x (earlier).wav").read_bytes() == b"mine"


def test_a_checkpoint_converts_and_mp3_is_written(out, tmp_path):
    source, checkpoint = (
        save(tmp_path / "in.wav", tone(220, 2, harmonics=8)),
        out / "runs/builtin/checkpoints/step-2.safetensors",
    )
    vcprep.convert(shutil.copy(checkpoint, tmp_path), source, tmp_path / "o.mp3", speaker="bob", transpose=-12)
    assert soundfile.info(tmp_path / "o.mp3").format == "MP3"
    audio, rate = soundfile.read(tmp_path / "o.mp3")
    assert len(audio) / rate == pytest.approx(2, rel=0.03)
    # The tracker cannot follow the buzz of a model two steps old, but its odd harmonics show the octave.
    per_hz = np.abs(np.fft.rfft(audio[rate // 2 :][:rate] * np.hanning(rate)))
    ratios = [per_hz[hz - 3 : hz + 4].max() / np.median(per_hz[hz + 30 : hz + 80]) for hz in range(110, 1700, 220)]
    assert ratios[0] > 5 and np.median(ratios) > 5  # its envelope is still random, and hides some


def test_tidy_frees_what_it_says_and_training_reaches_the_same_weights(out, tmp_path):
    untidied = shutil.copytree(out, tmp_path / "untidied")
    (mine := min(out.glob("features/content*")) / "notes.txt").write_bytes(b"mine")
    before = contents(out, "**/*")
    promised = vcprep.tidy(out, dry_run=True).freed_bytes
    assert contents(out, "**/*") == before
    assert vcprep.tidy(out).freed_bytes == promised == sum(map(len, before.values())) - vcprep.status(out).bytes
    assert list(out.glob("features/[cdv]*/*")) == [mine]
    models = [Path(vcprep.train(folder, max_steps=6).model).read_bytes() for folder in (out, untidied)]
    assert models[0] == models[1]


def test_status_follows_a_run(out):
    def standing():
        status = vcprep.status(out)
        return {step.name: step.state for step in status.steps}, status.next_command.split()[1]

    assert standing() == (dict.fromkeys(["slice", "features", "report", "tune", "train"], "done"), "convert")
    vcprep.exclude(out, [manifest(out)[0]["id"]])
    assert (standing()[0]["train"], standing()[1]) == ("stale", "train")
    zero(out / manifest(out)[1]["path"])
    assert (standing()[0]["slice"], standing()[1]) == ("damaged", "exclude")

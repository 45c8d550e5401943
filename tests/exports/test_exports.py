"""The folders that other trainers and libraries read."""

import gzip
import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import yaml
from machines import T4, machine
from signals import manifest, phrase, save, talk

import vcprep
from vcprep import VcprepError
from vcprep.exports.pieces import cut_points
from vcprep.exports.rvc_folder import coarse_pitch
from vcprep.runtime import files
from vcprep.trainers.compatibility import check_dependencies
from vcprep.trainers.locate import Install, find_checkout

PITCHES_HZ = (220, 110)


def kept_seconds(dataset):
    return sum(row["duration"] for row in manifest(dataset) if row["kept"])


def test_recutting_loses_nothing_and_cuts_in_pauses():
    audio, phrases = talk(20)
    edges = np.array(cut_points(audio.astype(np.float32), 16000, 6.7)) / 16000
    assert (edges[0], edges[-1]) == (0, 20)
    assert np.diff(edges).max() <= 6.7
    assert not any(start < edge < end for edge in edges for start, end in phrases)


def test_coarse_pitch():
    assert coarse_pitch(np.array([0, 50, 440, 1100, 2000])).tolist() == [1, 1, 122, 255, 255]


@pytest.mark.parametrize(("to", "rate"), [("rvc", "40k"), ("applio", "32k")])
def test_rvc_and_applio_folders(export, dataset, tmp_path, to, rate):
    export(to, name="me", model_rate=rate)
    dest, seconds = tmp_path / "dest", 0
    for line in (dest / "logs/me/filelist.txt").read_text("utf-8").split("\n"):
        *paths, speaker = line.split("|")
        audio, hz = soundfile.read(dest / paths[0])
        content, coarse, f0_hz = (np.load(dest / path) for path in paths[1:])
        assert (hz, soundfile.info(dest / paths[0]).subtype) == (int(rate[:2]) * 1000, "FLOAT")
        assert 100 < (dest / paths[0]).stat().st_size // (3 * hz // 100) <= 900
        assert content.shape == ((len(audio) * 16000 // hz - 400) // 320 + 1, 768)
        assert len(coarse) == len(f0_hz) >= 2 * len(content)
        assert (f0_hz == 0).any() == (to == "applio")
        assert np.median(f0_hz[f0_hz > 0]) == pytest.approx(PITCHES_HZ[int(speaker)], rel=0.15)
        assert 0.675 < np.abs(audio).max() < 0.95
        seconds += len(audio) / hz
    assert seconds == pytest.approx(kept_seconds(dataset), abs=0.01)

    (checkpoint := dest / "logs/me/G_100.pth").write_bytes(b"mine")
    (cache := (dest / paths[0]).with_suffix(".spec.pt")).write_bytes(b"stale")
    vcprep.exclude(dataset, ["ann"])
    assert export(to, name="me").seconds == pytest.approx(kept_seconds(dataset), abs=0.01)
    assert {path.name[0] for path in dest.glob("logs/me/*/*")} == {"1"}  # Bob keeps his number
    assert (checkpoint.read_bytes(), cache.exists()) == (b"mine", False)


def test_so_vits_folder(export, dataset, tmp_path):
    export("so-vits-svc-fork", from_scratch=True)
    dest = tmp_path / "dest"
    config = json.loads((dest / "configs/44k/config.json").read_text("ascii"))
    assert (config["spk"], config["model"]["pretrained"], config["train"]["fp16_run"]) == (
        {"ann": 0, "bob": 1},
        "none",
        True,
    )
    training, validation = (
        (dest / config["data"][key]).read_text("utf-8").split() for key in ("training_files", "validation_files")
    )
    assert validation
    assert not set(training) & set(validation)
    for line in training + validation:
        data = torch.load(dest / f"{line}.data.pt", weights_only=True)
        frames = data["audio"].shape[1] // 512
        shapes = {
            "spec": (1025, frames),
            "mel_spec": (80, frames),
            "f0": (frames,),
            "uv": (frames,),
            "content": (768, frames),
            "spk": (),
        }
        assert {key: tuple(value.shape) for key, value in data.items() if key != "audio"} == shapes
        padded = torch.nn.functional.pad(data["audio"], (768, 768), mode="reflect")[0]
        spectrum = torch.stft(padded, 2048, 512, window=torch.hann_window(2048), center=False, return_complex=True)
        assert (data["spec"] - (spectrum.abs() ** 2 + 1e-6).sqrt()).abs().max() < 1e-3
        assert np.median(data["f0"].numpy()[data["uv"].numpy() == 1]) == pytest.approx(
            PITCHES_HZ[int(data["spk"])], rel=0.15
        )
        assert frames <= 800


def test_ddsp_folder_pads_short_clips_and_skips_none(export, dataset, tmp_path):
    shutil.rmtree(dataset)
    for seed, seconds in enumerate((1, 3, 4)):
        save(tmp_path / f"raw/{seed}.wav", phrase(seconds, seed=seed))
    vcprep.slice(tmp_path / "raw", dataset)
    assert "1 clip lengthened" in export("ddsp-svc").notes[0]
    config = yaml.safe_load((tmp_path / "dest/configs/vcprep.yaml").read_text("utf-8"))
    assert (config["device"], config["model"]["n_spk"]) == ("cuda", 1)
    paths = list(tmp_path.glob("dest/data/*/audio/1_*/*.wav"))
    assert sorted(soundfile.info(path).duration for path in paths) == pytest.approx([2.15, 3, 4])
    for path in paths:
        audio = soundfile.read(path)[0]
        units, f0_hz, volume = (
            np.load(path.parents[2] / kind / path.parent.name / f"{path.name}.npy")
            for kind in ("units", "f0", "volume")
        )
        assert units.shape == (len(f0_hz), 768) == (len(audio) // 512 + 1, 768)
        assert volume[20] == pytest.approx(np.sqrt(np.mean(audio[20 * 512 - 256 :][:512] ** 2)), abs=1e-4)


def test_the_steps_are_numbered_and_spelt_for_the_machine_that_will_train(export, tiny_hubert, tmp_path):
    export("applio", name="my voice", from_scratch=True, epochs=4, batch_size=1)
    text = files.read_text(tmp_path / "dest/logs/my voice/HOW-TO-TRAIN.txt")
    assert re.findall(r"^(\d)\. ", text, re.MULTILINE) == list("1234567")
    assert f"FOR TESTING ONLY: {tiny_hubert.name} stood in" in text
    start = r'env\python.exe rvc/train/train.py "my voice" 4 4 "" "" 0 1 40000 True True False'
    assert 'set "APPLIO_CONFIG_FILE=logs/my voice/applio-settings.json"' in text
    assert f"Applio 3.6.4 to 3.7.0:\n       {start} False HiFi-GAN False\n" in text
    assert f"Applio 3.2.9 to 3.6.3:\n       {start} False 50 False HiFi-GAN False\n" in text

    files.write_json(tmp_path / "t4.json", machine(T4, os="linux").as_json())
    text = export("rvc", name="my voice", encoder=shutil.copytree(tiny_hubert, tmp_path / "contentvec")).next_step
    assert ".venv/bin/python -m train.train -e 'my voice' " in text
    assert ".venv/bin/python infer/modules/train/train.py -e 'my voice' " in text
    assert "TESTING" not in text


def test_the_wrong_encoder_and_a_foreign_project_are_refused(export, tmp_path):
    with pytest.raises(VcprepError, match="--allow-encoder-mismatch"):
        export("rvc", allow_encoder_mismatch=False)
    save(tmp_path / "dest/logs/me/0_gt_wavs/0_0.wav", phrase(1))
    with pytest.raises(VcprepError, match="Nothing was touched"):
        export("rvc", name="me")
    with pytest.raises(VcprepError, match="--name"):
        export("rvc", name="../me")


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="datasets 3 does not run there")
def test_audiofolder_loads_in_datasets(dataset, tmp_path):
    import datasets

    vcprep.export(dataset, tmp_path / "dest", to="audiofolder")
    loaded = datasets.load_dataset("audiofolder", data_dir=str(tmp_path / "dest"), cache_dir=str(tmp_path / "cache"))
    assert list(loaded) == ["train"]
    for got, row in zip(
        loaded["train"].cast_column("audio", datasets.Audio(decode=False)), manifest(dataset), strict=True
    ):
        assert (got["speaker"], got["pitch_mean_hz"], got["snr_db"]) == (
            row["speaker"],
            row["pitch_mean_hz"],
            row["snr_db"],
        )
        assert Path(got["audio"]["path"]).read_bytes() == (dataset / row["path"]).read_bytes()


def test_lhotse_loads_in_lhotse(dataset, tmp_path, monkeypatch):
    import lhotse

    vcprep.export(dataset, (tmp_path := tmp_path / "声") / "dest", to="lhotse")
    assert gzip.decompress((tmp_path / "dest/cuts.jsonl.gz").read_bytes()).isascii()  # it is read in any code page
    monkeypatch.chdir(tmp_path / "dest")
    lhotse.validate_recordings_and_supervisions(
        *(lhotse.load_manifest(tmp_path / f"dest/{n}.jsonl.gz") for n in ("recordings", "supervisions"))
    )
    monkeypatch.chdir(tmp_path)
    cuts = lhotse.load_manifest("dest/cuts.jsonl.gz").with_recording_path_prefix("dest")
    for cut, row in zip(cuts, manifest(dataset), strict=True):
        assert (cut.supervisions[0].speaker, cut.supervisions[0].custom["source_start"]) == (
            row["speaker"],
            row["start"],
        )
        assert np.array_equal(cut.load_audio()[0], soundfile.read(dataset / row["path"], dtype="float32")[0])


@pytest.mark.parametrize(
    ("python", "entry"), [("runtime/python.exe", "infer/modules/train/train.py"), ("env/python.exe", "train/train.py")]
)
def test_a_portable_bundle_is_found_inside_the_folder_it_was_unpacked_to(tmp_path, python, entry):
    for name in (python, entry):
        files.write_text(tmp_path / "RVC1006" / name, "")
    (tmp_path / "RVC1006" / python).chmod(0o755)
    found = find_checkout("RVC", tmp_path, None, ("infer/modules/train/train.py", "train/train.py"), ("rvc",))
    assert (found.python, found.entry) == (str(tmp_path / "RVC1006" / python), entry)


def test_a_known_broken_install_is_named_with_its_fix(tmp_path):
    files.write_text(tmp_path / "plots.py", "np.fromstring(figure.canvas.tostring_rgb())")
    for name, version in (("numpy", "2.4.0"), ("matplotlib", "3.9.2")):
        files.write_text(tmp_path / f"{name}-{version}.dist-info/METADATA", f"Name: {name}\nVersion: {version}\n")
    files.write_text(tmp_path / "torch.py", "__version__ = '2.9.1+cu126'")
    files.write_text(tmp_path / "torchaudio.py", "raise OSError")
    install = Install(tmp_path, sys.executable, "train.py")
    with pytest.raises(VcprepError, match=r"(?s)numpy<2\.3.*torchaudio<=2\.9\.1.*/cu126") as refusal:
        check_dependencies("it", install, plots="plots.py", torchaudio=True)
    assert "matplotlib" not in str(refusal.value)

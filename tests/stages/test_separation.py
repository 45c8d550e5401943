"""`--separate`, on a small model of Demucs's architecture with random weights."""

import numpy as np
import pytest
import soundfile
from signals import RATE, manifest, said, save, talk, tone

import vcprep
from vcprep.audio.probe import probe
from vcprep.audio.reader import scan_here
from vcprep.conversion import songs
from vcprep.models import separator


def test_a_recording_is_separated_once_and_its_clips_say_so(demucs, tmp_path):
    demucs()
    raw, out = save(tmp_path / "raw/song.wav", talk(6)[0]).parent, tmp_path / "out"
    assert "for research only" in said(vcprep.slice, raw, out, separate=True)
    (row,) = manifest(out)
    assert (row["cleaned"], row["source"]) == (["separated"], "song.wav")
    (vocals,) = out.glob("heard/vocals/*.wav")
    assert soundfile.info(vocals).duration == 6
    assert "for research only" not in said(vcprep.slice, raw, out, lufs=-20)
    vcprep.slice(raw, out, lufs=-23, separate=False)
    assert manifest(out)[0]["cleaned"] == []
    assert manifest(out)[0]["digest"] != row["digest"]
    vcprep.tidy(out)
    assert not vocals.exists()


@pytest.mark.parametrize("header", [{"klass": "os.system"}, {"structure": '{"\\u005fclass": "os.system"}'}])
def test_weights_that_name_other_code_are_refused(demucs, tmp_path, header):
    demucs(**header)
    with pytest.raises(vcprep.VcprepError, match="not a Demucs model"):
        vcprep.slice(save(tmp_path / "a.wav", talk(3)[0]), tmp_path / "out", separate=True)


@pytest.mark.parametrize("seconds", [0.5, 29, 30.01, 61.3])
def test_pieces_join_without_a_seam(tmp_path, monkeypatch, seconds):
    monkeypatch.setattr(separator, "vocals", lambda mix, *_: mix / 4)
    mix = scan_here(probe(save(tmp_path / "a.wav", tone(300, seconds), subtype="FLOAT")), tmp_path / "scan")
    songs.write_voice(tmp_path / "voice.wav", mix, tmp_path, tmp_path, "cpu", lambda share: None)
    voice = scan_here(probe(tmp_path / "voice.wav"), tmp_path / "voice")
    assert voice.frames == round(seconds * 44100)
    whole = 0.1 * np.sin(2 * np.pi * 300 * (np.arange(voice.frames) / 44100 + 1 / RATE))
    assert np.abs(voice.mono.read(0, voice.frames) - whole / 4)[500:-500].max() < 1e-4

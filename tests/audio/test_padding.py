import pytest
from scenes import says
from signals import RATE, encode, save

from vcprep.audio.probe import probe
from vcprep.audio.reader import scan_here


@pytest.mark.parametrize("frames", [4800, 8000, 11111, 30001])
def test_an_encoders_padding_is_no_part_of_the_sound(tmp_path, frames):
    sound = says("host", 1, 2)[:frames]
    for path, slack in (
        (save(tmp_path / "a.ogg", sound, format="OGG"), 0),
        (save(tmp_path / "b.ogg", sound, 48000, format="OGG"), 0),
        (encode(tmp_path / "a.m4a", sound, RATE, "ipod", "aac", bit_rate=48000), RATE / 1000),  # its clock's tick
    ):
        assert abs(scan_here(probe(path), tmp_path).frames - frames) <= slack, path.name

"""Of several sound tracks, the one with the voice is used."""

import numpy as np
import pytest
from containers import muxed
from signals import manifest, rows, talk, tone

import vcprep
from vcprep.audio.probe import probe

VOICE, OTHER_VOICE = talk(8)[0], talk(8, seed=1, hz=220)[0]
RANDOM = np.random.default_rng(0)
TUNE = np.concatenate(
    [tone(hz, 0.4, harmonics=6) * np.geomspace(2, 0.1, 6400) for hz in RANDOM.choice([196, 247, 294], 20)]
)
SHOTS = RANDOM.normal(0, 0.2, len(VOICE)) * np.tile(np.geomspace(1, 1e-3, 8000), 16)


def write(path, *tracks, container="matroska"):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(muxed(container, "aac", 16000, *tracks))
    return path


@pytest.mark.parametrize("container", ["matroska", "mp4", "mpegts"])
@pytest.mark.parametrize(
    ("tracks", "wanted"),
    [
        ((TUNE, VOICE), 2),
        ((VOICE / 30, TUNE), 1),
        ((0 * VOICE, SHOTS, np.column_stack([0 * VOICE, VOICE])), 3),
        ((TUNE / 2 + VOICE, VOICE, TUNE), 2),
    ],
)
def test_the_voice_is_found(tmp_path, tracks, wanted, container):
    assert probe(write(tmp_path / "a", *tracks, container=container)).track + 1 == wanted


def test_a_voice_that_comes_late_in_a_long_recording_is_found(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(
        muxed("matroska", "flac", 16000, np.tile(TUNE, 30), np.pad(np.tile(VOICE, 8), (22 * len(VOICE), 0)))
    )
    assert probe(path).track == 1


def test_the_choice_is_said_and_kept_and_can_be_changed(tmp_path):
    raw, out = write(tmp_path / "raw/game.mkv", TUNE, VOICE).parent, tmp_path / "out"
    write(raw / "film.mkv", VOICE, VOICE)
    write(raw / "plain.mkv", OTHER_VOICE)

    def used(**options):
        said = str(vcprep.slice(raw, out, **options))
        return said, [row.get("track") for row in rows(out / "sources.jsonl")], [row["digest"] for row in manifest(out)]

    said, tracks, chosen = used()
    assert "game.mkv: track 2 of 2 is used: it has the voice" in said
    assert (
        "film.mkv: track 1 of 2 is used, but it is not clear which has the voice; choose with --track from: 1, 2"
        in said
    )
    assert tracks == [1, 2, None]
    assert used(track=1)[1:] == used()[1:] != (tracks, chosen)
    said, tracks, _ = used(track=3)
    assert "gone: game.mkv: it has no track 3" in said  # its clips stay, as for any file that became unreadable
    assert "plain.mkv: its only track is used" in said
    assert used(track="auto")[2] == chosen
    with pytest.raises(vcprep.VcprepError, match="from 1"):
        used(track=0)

"""The whole chain on a local Dask cluster of two workers, one of which is killed in each command but the export.

    cluster.py AUDIO_DIR SCRATCH [--hours 1 10] [--pause-s 0.5] [--encoder NAME]

The input is one recording, joined from conversations and read speech. Each piece is played at another speed, so that
fewer repeat. The memory is that of the command and the cluster together, and of the command alone.
Without --encoder, a very small one with random weights stands in, so that its arithmetic hides nothing that grows.
"""

import argparse
import shutil
import threading
from pathlib import Path

import numpy as np
import psutil
import soundfile
import soxr
from common import VCPREP, load, manifest, recordings, timed
from distributed import LocalCluster

RATE = 16000


def write_joined(path, pieces, seconds, pause_s):
    random, sounds = np.random.default_rng(0), [load(each, RATE) for each in pieces]
    with soundfile.SoundFile(path, "w", RATE, 1, "PCM_16", format="RF64") as file:
        while file.frames < seconds * RATE:
            sound = soxr.resample(sounds[random.integers(len(sounds))], RATE, RATE * random.uniform(0.9, 1.1))
            file.write(
                np.pad(0.5 * sound / np.abs(sound).max(), (0, int(pause_s * RATE)))[: int(seconds * RATE) - file.frames]
            )


def with_a_death(cluster, after_s, *command):
    """Return the command's run, the peak MB of everything, and whether it lasted until a worker was killed."""
    ended, sizes, killed = threading.Event(), [0], []

    def watch():
        while not ended.wait(1):
            found = psutil.Process().children(recursive=True)
            sizes.append(sum(each.as_dict(["memory_info"])["memory_info"].rss for each in found if each.is_running()))
            if len(sizes) == after_s:
                killed.append(psutil.Process(cluster.workers[0].pid).kill())

    threading.Thread(target=watch, daemon=True).start()
    run = timed(*VCPREP, *command, memory=True, every_s=1)
    ended.set()
    return run, max(sizes) / 2**20, bool(killed)


def small_encoder(folder):
    import transformers

    sizes = {"d_model": 32, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64}
    config = transformers.WhisperConfig(encoder_attention_heads=1, decoder_attention_heads=1, **sizes)
    transformers.WhisperModel(config).save_pretrained(folder)
    return folder


def hours_of(rows):
    return sum(row["duration"] for row in rows) / 3600


def chain(given, hours):
    shutil.rmtree(folder := given.scratch / "cluster", ignore_errors=True)
    folder.mkdir(parents=True)
    read = [path for voice in ("lj", "arctic_bdl") for path in recordings(given.audio / "speech" / voice)]
    write_joined(
        raw := folder / "talk.wav", [*recordings(given.audio / "conversations"), *read], 3600 * hours, given.pause_s
    )
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        out, there = folder / "out", ("--cluster", cluster.scheduler_address)
        for command in (
            ("slice", raw, out, "--voice", "each", "--sample-rate", RATE, *there),
            (
                "features",
                out,
                "--encoder",
                given.encoder or small_encoder(folder / "encoder"),
                "--device",
                "cpu",
                *there,
            ),
            ("report", out, *there),
            ("export", out, folder / "export", "--to", "lhotse"),
        ):
            run, all_mb, killed = with_a_death(cluster, round(3 * hours) + 2 if there[0] in command else 0, *command)
            print(
                f"{hours:g} h, {command[0]}: {run.seconds:.0f} s, {all_mb:.0f} MB, {run.main_peak_mb:.0f} MB alone"
                + ", a worker killed" * killed,
                flush=True,
            )
    rows = manifest(out)
    kept = [row for row in rows if row["kept"]]
    assert all("snr_db" in row and "voiced_share" in row for row in rows)
    assert {row["digest"] for row in kept} <= {path.stem for path in out.glob("features/content-*/*/*.npy")}
    print(f"{len(rows):,} clips of {hours_of(rows):.1f} h, {hours_of(kept):.1f} h kept", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("audio", "scratch"):
        parser.add_argument(name, type=lambda path: Path(path).absolute())
    parser.add_argument("--hours", type=float, nargs="+", default=[1, 10])
    parser.add_argument("--pause-s", type=float, default=0.5)
    parser.add_argument("--encoder")
    given = parser.parse_args()
    for hours in given.hours:
        chain(given, hours)

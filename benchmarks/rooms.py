"""How much reverberation is flagged, how much `--clean` removes, and whether the trained voice gains by that.

rooms.py flags|cleaning|voice AUDIO TOOLS SCRATCH [SCORER_PYTHON]
"""

import shutil
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
import soxr
from common import VCPREP, load, manifest, recordings, timed
from scipy.signal import fftconvolve
from voice import trained_voice_scores

from vcprep.audio import spectra

RATE = 32000
SYNTHETIC = ((0.3, 10), (0.5, 5))  # RT60 in seconds, and direct-to-reverberant ratio in dB
STEPS = 300


def first_channel(path, rate):
    audio, stored = soundfile.read(path, dtype="float32", always_2d=True)
    return soxr.resample(audio[:, 0], stored, rate)


def synthetic_room(rt60_s, drr_db, rate, seed=0):
    """An impulse, and from 2 ms on a noise that decays by 60 dB in `rt60_s`."""
    time_s = np.arange(int(rt60_s * rate)) / rate
    response = np.random.default_rng(seed).normal(size=len(time_s)) * 10 ** (-3 * time_s / rt60_s) * (time_s > 0.002)
    response *= 10 ** (-drr_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return response


def in_room(audio, response):
    wet = fftconvolve(audio, response)[np.abs(response).argmax() :][: len(audio)]
    return (0.5 * wet / np.abs(wet).max()).astype(np.float32)


def plant(audio, raw, files):
    """Write each voice's last files, dry and spoilt. Each file's name begins with its kind."""
    rooms = {path.stem: first_channel(path, RATE) for path in recordings(audio / "rooms")}
    rooms |= {f"rt60 {rt60} drr {drr}": synthetic_room(rt60, drr, RATE, 100) for rt60, drr in SYNTHETIC}
    beds = {"noise": sorted((audio / "noise").iterdir()), "music": [audio / "music/vibe_ace.ogg"]}
    beds = {kind: [first_channel(path, RATE) for path in paths] for kind, paths in beds.items()}
    random = np.random.default_rng(0)
    for voice in sorted((audio / "speech").iterdir()):
        (folder := raw / voice.name).mkdir(parents=True)
        for number, path in enumerate(recordings(voice)[-files:]):
            dry = in_room(load(path, RATE)[: 8 * RATE], np.ones(1))
            kinds = {"dry": dry} | {name: in_room(dry, room) for name, room in rooms.items()}
            for kind, sounds in beds.items():  # 10 to 25 dB under the voice
                bed = np.resize(np.roll(sounds[number % len(sounds)], -random.integers(60 * RATE)), len(dry))
                kinds[kind] = dry + bed / bed.std() * dry.std() * 10 ** (-random.uniform(10, 25) / 20)
            for kind, sound in kinds.items():
                soundfile.write(folder / f"{kind}_{number}.wav", sound, RATE)
            soundfile.write(folder / f"mp3_{number}.mp3", dry, RATE)


def by_kind(dataset):
    kinds = defaultdict(list)
    for row in manifest(dataset):
        kinds[Path(row["source"]).stem.split("_")[0]].append(row)
    return sorted(kinds.items())


def flags(audio, scratch):
    plant(audio, raw := scratch / "raw", 6)
    (raw / "real").mkdir()
    for pattern in ("conversations/*.flac", "pitch/vocadito_1.flac", "long/*.mp3", "long/mfa_*.flac"):
        for path in audio.glob(pattern):
            shutil.copyfile(path, raw / "real" / path.name)
    timed(*VCPREP, "slice", raw, out := scratch / "out", "--jobs", 1)
    timed(*VCPREP, "report", out, "--jobs", 1)
    for kind, rows in by_kind(out):
        print(f"{kind:20} {sum('reverb' in row['flags'] for row in rows):3} of {len(rows):3} flagged")


def mel_distance_db(audio, dry):
    """The RMS difference of log mel spectra at 16 kHz, in each band's top 40 dB, with each band's level matched."""
    heard, wanted = (spectra.speech_bands(spectra.power_spectra(each, 512, 128)) for each in (audio, dry))
    heard, floor = heard * wanted.mean(0) / heard.mean(0), np.percentile(wanted, 95, axis=0) / 1e4
    return np.sqrt(np.mean((10 * np.log10(np.maximum(heard, floor) / np.maximum(wanted, floor))) ** 2))


def cleaning(audio, scratch):
    plant(audio, raw := scratch / "raw", 1)
    timed(*VCPREP, "slice", raw, out := scratch / "out", "--clean", "--sample-rate", 16000, "--jobs", 1)
    for kind, rows in by_kind(out):
        distances = []
        for row in rows:
            source, after = raw / row["source"], load(out / row["path"], 16000)
            dry = source.with_name(f"dry_{source.stem.split('_')[1]}.wav")
            before, dry = (load(path, 16000)[round(row["start"] * 16000) :][: len(after)] for path in (source, dry))
            distances.append([mel_distance_db(each[: len(dry)], dry) for each in (before, after)])
        done, (before_db, after_db) = sum("dereverberated" in row["cleaned"] for row in rows), np.mean(distances, 0)
        print(f"{kind:20} {done:3} of {len(rows):3} dereverberated; {before_db:.2f} dB from dry, then {after_db:.2f}")


def voice(audio, scratch, tools, scorer_python=sys.executable):
    target, room = audio / "speech/lj", first_channel(audio / "rooms/Basement.wav", 22050)
    (raw := scratch / "raw").mkdir(parents=True)
    for path in recordings(target)[20:56]:  # four minutes, and none that the judge of likeness compares with
        soundfile.write(raw / f"{path.stem}.wav", in_room(load(path, 22050), room), 22050)
    training = "--preset", "cpu", "--max-steps", STEPS, "--max-minutes", 60, "--batch-size", 16, "--jobs", 1
    for flag in ("--no-clean", "--clean"):
        timed(*VCPREP, "slice", raw, out := scratch / f"out{flag}", flag, "--jobs", 1)
        print(flag, trained_voice_scores(out, target, tools, *training, sentences=7, scorer_python=scorer_python))


if __name__ == "__main__":
    part, (audio, tools, scratch) = sys.argv[1], map(Path, sys.argv[2:5])
    shutil.rmtree(scratch := scratch / f"rooms-{part}", ignore_errors=True)
    if part == "voice":
        voice(audio, scratch, tools, *sys.argv[5:])
    else:
        {"flags": flags, "cleaning": cleaning}[part](audio, scratch)

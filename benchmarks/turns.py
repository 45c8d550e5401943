"""How well `--voice` keeps one person of real conversations, and how its time and memory grow.

    python benchmarks/turns.py quality CONVERSATIONS TOOLS SCRATCH [--degraded AUDIO] [--others]
    python benchmarks/turns.py scale RECORDINGS SCRATCH [--hours 1 10]

CONVERSATIONS holds NAME.flac and NAME.rttm. Thresholds were set on those in TUNING, and the rest are reported apart.
"""

import argparse
import shutil
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
from common import VCPREP, load, manifest, recordings, timed, write_long
from scipy.signal import butter, fftconvolve, sosfilt

import vcprep

TUNING = ("ami_dev00", "ami_trn00", "ami_trn04", "ami_trn09", "vox_abjxc")
RATE = 16000
EXAMPLE_S = 3


def conditions(sound, audio):
    yield "as recorded", sound
    if audio:
        yield "telephone band", sosfilt(butter(6, [300, 3400], "band", fs=RATE, output="sos"), sound)
        room = load(audio / "rooms/DomesticLivingRoom.wav", RATE)[:, 0]
        yield "living room", fftconvolve(sound, room)[np.abs(room).argmax() :][: len(sound)]
        noise = np.resize(load(audio / "noise/city.ogg", RATE).mean(1), len(sound))
        yield "noise 10 dB down", sound + noise * sound.std() / noise.std() * 10 ** (-10 / 20)


def speaking(scorer, path, frames):
    """Return (people, frames), whoever speaks alone most first."""
    turns = defaultdict(list)
    for fields in map(str.split, path.with_suffix(".rttm").read_text("utf-8").splitlines()):
        turns[fields[7]].append((float(fields[3]), float(fields[3]) + float(fields[4])))
    people = np.array([scorer.frames(spans, frames) for spans in turns.values()])
    return people[np.argsort(-(people & (people.sum(0) == 1)).sum(1))]


def kept(raw, out, voice):
    try:
        vcprep.slice(raw, out, voice=voice, sample_rate=RATE, jobs=1, on_event=lambda event: None)
    except vcprep.VcprepError as error:
        print(f"{raw.stem}: {error}", file=sys.stderr)
        return []
    return [(row["start"], row["end"]) for row in manifest(out) if row["kept"]]


def quality(args):
    sys.path.insert(0, str(args.tools))
    import score_turns as scorer

    totals, out = defaultdict(int), args.scratch / "turns"
    for path in recordings(args.conversations):
        half = "tuning" if path.stem in TUNING else "held out"
        for condition, sound in conditions(load(path, RATE), args.degraded):
            shutil.rmtree(out, ignore_errors=True)
            soundfile.write(raw := args.scratch / path.name, sound := sound / np.abs(sound).max() / 2, RATE)
            seconds = scorer.counts(path, kept(raw, out, "main"))
            print("{}, {}: {:.1%} / {:.1%}".format(path.stem, condition, *scorer.ratios(seconds)), flush=True)
            for part in (half, "all"):
                totals["main", condition, part] += seconds
            totals["auto", condition, "all"] += scorer.counts(path, kept(raw, out, "auto"))
            people = speaking(scorer, path, len(sound) // 160)
            for alone in (people & (people.sum(0) == 1))[1:] if args.others else ():
                if alone.sum() >= 100 * EXAMPLE_S:  # the example is their first seconds alone, and is scored too
                    example = sound[: 160 * len(alone)].reshape(-1, 160)[alone][: 100 * EXAMPLE_S].ravel()
                    soundfile.write(file := args.scratch / "example.wav", example, RATE)
                    held = scorer.frames(kept(raw, out, file), len(alone))
                    totals["others", condition, "all"] += np.sum([held & alone, held & people.any(0), alone], 1) / 100
    print("who | condition | recordings | purity | coverage | seconds")
    for key, seconds in sorted(totals.items()):
        print("{} | {} | {} | {:.1%} | {:.1%} | {:.0f}".format(*key, *scorer.ratios(seconds), seconds[2]))


def scale(args):
    for hours in args.hours:
        write_long(raw := args.scratch / "talk.wav", recordings(args.recordings), 3600 * hours, RATE, 1)
        shutil.rmtree(out := args.scratch / "turns", ignore_errors=True)
        run = timed(*VCPREP, "slice", raw, out, "--voice", "main", "--sample-rate", RATE, memory=True, every_s=0.5)
        print(
            f"{hours:g} h: {run.seconds:.0f} s, {3600 * hours / run.seconds:.0f} times real time, "
            f"{run.peak_mb:.0f} MB, {run.main_peak_mb:.0f} of it in the main process",
            flush=True,
        )
        raw.unlink()
        shutil.rmtree(out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for run, paths in ((quality, ("conversations", "tools", "scratch")), (scale, ("recordings", "scratch"))):
        (command := commands.add_parser(run.__name__)).set_defaults(run=run)
        for name in paths:
            command.add_argument(name, type=Path)
    commands.choices["quality"].add_argument("--degraded", type=Path, metavar="AUDIO", help="holds rooms/ and noise/")
    commands.choices["quality"].add_argument("--others", action="store_true", help="the lesser speakers, by example")
    commands.choices["scale"].add_argument("--hours", type=float, nargs="+", default=[1, 10])
    args = parser.parse_args()
    args.scratch.mkdir(parents=True, exist_ok=True)
    args.run(args)

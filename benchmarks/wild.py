"""How well `--voice`, `--clean` and the report's flags do on mixed scenes and real meetings.

    python benchmarks/wild.py AUDIO TOOLS SCRATCH [--tuning]

Thresholds were set on the voices of `--tuning`. The figures in the docs come from the other four.
"""

import shutil
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile
from common import load, manifest, recordings
from scipy.signal import fftconvolve

import vcprep

TUNING = ("lj", "vctk_p226", "librispeech_367", "librispeech_1688")
HELD_OUT = ("arctic_bdl", "vctk_p225", "librispeech_1998", "librispeech_2609")
QUIET = {"on_event": lambda event: None}


def fresh(folder):
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def frames(row):
    return slice(round(row["start"] * 100), round(row["end"] * 100))


def scenes(scorer, audio, voices, scratch):
    print("voice | kept in the worst scene | others' share | no voice | SI-SDR clean, noise, bed")
    found = Counter()
    for seed, target in enumerate(voices):
        guests, raw = [audio / "speech" / name for name in voices if name != target], scratch / target
        scorer.make(raw, audio / "speech" / target, guests, audio / "music", audio / "noise", seed)
        vcprep.slice(raw, out := fresh(scratch / f"{target}.out"), voice="main", clean=True, **QUIET)
        s = scorer.score(raw, out)
        ratios = ", ".join(f"{s[name]['SI-SDR']:.1f}" for name in ("clean", "noise", "bed"))
        print(
            f"{target} | {min(each['voice kept'] for each in s.values()):.1%} | {s['interview']['other voice']:.1%} | "
            f"{s['interludes']['no voice']:.1%} | {ratios}"
        )
        vcprep.slice(raw, out := fresh(scratch / f"{target}.plain"), **QUIET)
        vcprep.report(out, **QUIET)
        for row in manifest(out):
            scene, truth = Path(row["source"]).stem, np.load(f"{raw}.truth/{Path(row['source']).stem}.npz")
            guest_s = truth["guests"][frames(row)].sum() / 100
            far_s = (~scorer.widen(scorer.speaking(truth["voice"]), 50))[frames(row)].sum() / 100
            for what, applies, flags in (
                ("clean clips with any flag but duplicate", scene == "clean", set(row["flags"]) - {"duplicate"}),
                ("other-speaker, with a guest", guest_s > 0.3, {"other-speaker"}),
                ("other-speaker, with a guest for under 2 s", 0.3 < guest_s < 2, {"other-speaker"}),
                ("other-speaker, on the target in noise or music", scene in ("noise", "bed"), {"other-speaker"}),
                ("music, on the bed", scene == "bed", {"music"}),
                ("noisy, in noise", scene == "noise", {"noisy"}),
                ("no-voice, with 2 s of interlude", scene == "interludes" and far_s > 2, {"no-voice"}),
            ):
                found[what, "all"] += bool(applies)
                found[what, "flagged"] += bool(applies and flags & set(row["flags"]))
    for what in dict.fromkeys(what for what, _ in found):
        print(f"{what}: {found[what, 'flagged']} of {found[what, 'all']}")


def faults(audio, voices, scratch):
    """Hum 20 dB under the voice, each room, and sung phrases cut with no pause around them."""
    raw, random, rate = fresh(scratch / "faults"), np.random.default_rng(0), 32000
    raw.mkdir(parents=True)
    rooms = {
        path.stem: load(path, rate).reshape(-1, soundfile.info(path).channels)[:, 0]
        for path in recordings(audio / "rooms")
    }
    for voice in voices:
        (raw / voice).mkdir()
        for number, path in enumerate(recordings(audio / "speech" / voice)[:10]):
            dry = load(path, rate)[: 9 * rate]
            phase = 2 * np.pi * (random.choice([50, 60]) + random.uniform(-0.1, 0.1)) * np.arange(len(dry)) / rate
            hum = sum(np.sin(n * phase + n) / n for n in range(1, 6))
            kinds = {"clean": dry, "hum": dry + hum / hum.std() * dry.std() / 10}
            for kind, sound in (
                kinds | {name: fftconvolve(dry, room)[: len(dry)] for name, room in rooms.items()}
            ).items():
                soundfile.write(raw / voice / f"{kind}-{number}.wav", sound / np.abs(sound).max() / 2, rate)
    song = load(audio / "pitch/vocadito_1.flac", rate)
    times_s, f0_hz = np.loadtxt(audio / "pitch/vocadito_1.csv", delimiter=",", skiprows=1).T
    sung_s = times_s[f0_hz > 0]
    (raw / "singer").mkdir()
    for number, phrase in enumerate(np.split(sung_s, np.flatnonzero(np.diff(sung_s) > 0.2) + 1)):
        soundfile.write(raw / f"singer/sung-{number}.wav", song[int(phrase[0] * rate) : int(phrase[-1] * rate)], rate)
    vcprep.slice(raw, out := fresh(scratch / "faults.out"), **QUIET)
    vcprep.report(out, **QUIET)
    for kind in ("clean", "hum", *rooms, "sung"):
        rows = [row for row in manifest(out) if Path(row["source"]).name.startswith(kind)]
        flags = Counter(flag for row in rows for flag in row["flags"] if flag != "duplicate")
        print(f"{kind}: {len(rows)} clips, flagged {dict(flags)}")


def meetings(audio, scratch):
    """Purity: of each speaker's speech, the share that is their chief person's alone. Coverage: the other way round."""
    for path in sorted(audio.glob("long/ami_*.flac")):
        turns = [line.split() for line in path.with_suffix(".rttm").read_text("utf-8").splitlines()]
        truth = {name: np.zeros(3100, bool) for *_, name, _, _ in turns}
        for _, _, _, start, length, _, _, name, _, _ in turns:
            truth[name][round(100 * float(start)) : round(100 * (float(start) + float(length)))] = True
        people = np.array(list(truth.values()))
        vcprep.slice(path, out := fresh(scratch / path.stem), voice="each", **QUIET)
        found = {}
        for row in (row for row in manifest(out) if row["kept"]):
            found.setdefault(row["speaker"], np.zeros(3100, bool))[frames(row)] = True
        speakers, alone = np.array(list(found.values())), people & (people.sum(0) == 1)
        shared = speakers.astype(int) @ alone.T
        purity, coverage = shared.max(1).sum() / (speakers & people.any(0)).sum(), shared.max(0).sum() / alone.sum()
        print(f"{path.stem}: {len(speakers)} of {len(people)} people, purity {purity:.0%}, coverage {coverage:.0%}")


def overlaps(audio, voices, scratch):
    """Turns of 4 s, of which every fourth is two people at once, as loud as each other."""
    rate, kept = 16000, []
    for pair in zip(voices, np.roll(voices, 1), strict=True):
        sounds = [
            np.concatenate([load(path, rate) for path in recordings(audio / "speech" / name)[:20]]) for name in pair
        ]
        one, two = (sound[: 48 * rate].reshape(-1, 4 * rate) / sound.std() / 20 for sound in sounds)
        turns = [each for n in range(0, 12, 3) for each in (one[n], two[n], one[n + 1], one[n + 2] + two[n + 2])]
        soundfile.write(path := scratch / "overlap.wav", np.pad(turns, ((0, 0), (0, rate // 2))).reshape(-1), rate)
        soundfile.write(example := scratch / "example.wav", one[:2].reshape(-1), rate)
        vcprep.slice(path, out := fresh(scratch / "overlap"), voice=example, **QUIET)
        held = np.zeros(450 * len(turns), bool)
        for row in (row for row in manifest(out) if row["kept"]):
            held[frames(row)] = True
        shares = held.reshape(-1, 4, 450)[:, :, :400].mean((0, 2))
        kept.append([shares[[0, 2]].mean(), shares[3]])
    print("kept of the target's own turns: {:.0%}; of two at once: {:.0%}".format(*np.mean(kept, 0)))


if __name__ == "__main__":
    audio, tools, scratch = map(Path, sys.argv[1:4])
    sys.path.insert(0, str(tools))
    import score_wild

    voices, scratch = TUNING if "--tuning" in sys.argv else HELD_OUT, scratch / "wild"
    scenes(score_wild, audio, voices, scratch)
    faults(audio, voices, scratch)
    meetings(audio, scratch)
    overlaps(audio, voices, scratch)

"""Train on one voice, convert three others to it, and score the result.

voice.py AUDIO_DIR TOOLS_DIR SCRATCH [--target lj] [--preset cpu] [--minutes 5] [--scorer-python PATH]
"""

import argparse
import shutil
import sys
from pathlib import Path

import numpy as np
import soundfile
from common import VCPREP, recordings, timed, write_long

import vcprep

VOICES = {"lj": 12, "arctic_bdl": 30, "vctk_p225": 10, "vctk_p226": 10}  # those with transcripts, and how many files


def trained_voice_scores(dataset, target, tools, *training, **options):
    """Train the built-in voice on a sliced dataset, with these flags of `vcprep train`, and return its scores."""
    run = timed(*VCPREP, "train", dataset, *training)
    print(f"{run.stdout.splitlines()[0]} The whole command took {run.seconds / 60:.1f} min.", flush=True)
    return voice_scores(dataset, target, tools, **options)


def voice_scores(dataset, target, tools, sentences=None, scorer_python=sys.executable):
    """Convert the other voices to a dataset's, and return the judges' scores.

    `target` is the folder of clean speech to compare with, and lies beside the other voices' folders.
    `sentences` limits how many files of each other voice are converted.
    """
    sources, converted = (dataset.with_name(f"{dataset.name}-{kind}") for kind in ("sources", "converted"))
    for folder in (sources, converted):
        shutil.rmtree(folder, ignore_errors=True)
    others = [target.with_name(voice) for voice in VOICES if voice != target.name]
    for voice in others:  # each apart, since a folder gets one pitch shift
        (sources / voice.name).mkdir(parents=True)
        for path in recordings(voice)[: sentences or VOICES[voice.name]]:
            shutil.copyfile(path, sources / voice.name / path.name)
        timed(*VCPREP, "convert", dataset, sources / voice.name, "-o", converted)
    transcripts = [voice / "transcripts.tsv" for voice in others]
    return timed(scorer_python, tools / "score_voice.py", target, converted, *transcripts).stdout.strip()


def melody(dataset, song, output):
    truth = np.loadtxt(song.with_suffix(".csv"), delimiter=",", skiprows=1)
    for transpose in (None, 5):
        semitones = vcprep.convert(dataset, song, output, transpose=transpose).files[0].semitones
        times_s, f0_hz = vcprep.track_pitch(*soundfile.read(output))
        wanted = truth[np.minimum(np.searchsorted(truth[:, 0], times_s - 0.003), len(truth) - 1), 1] * 2 ** (
            semitones / 12
        )
        hit = np.abs(1200 * np.log2(np.maximum(f0_hz, 1) / np.maximum(wanted, 1))) < 50
        print(f"song, {semitones:+.0f} semitones: {hit[wanted > 0].mean():.1%} of the voiced frames within 50 cents")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("audio", "tools", "scratch"):
        parser.add_argument(name, type=Path)
    for name, default in (("target", "lj"), ("preset", "cpu"), ("minutes", "5"), ("scorer-python", sys.executable)):
        parser.add_argument(f"--{name}", default=default)
    given = parser.parse_args()
    speech, dataset = given.audio / "speech", given.scratch / f"voice-{given.target}-{given.preset}"
    other = next(voice for voice in VOICES if voice != given.target)
    shutil.rmtree(dataset, ignore_errors=True)
    timed(*VCPREP, "slice", target := speech / given.target, dataset)
    training = "--preset", given.preset, "--max-minutes", given.minutes
    print(trained_voice_scores(dataset, target, given.tools, *training, scorer_python=given.scorer_python))

    melody(dataset, given.audio / "pitch/vocadito_1.flac", given.scratch / "song.wav")
    for minutes in (1, 5):
        write_long(long := given.scratch / "long.wav", recordings(speech / other), 60 * minutes)
        command = *VCPREP, "convert", dataset, long, "-o", given.scratch / "long-converted.wav"
        seconds, peak_mb = timed(*command).seconds, timed(*command, memory=True).main_peak_mb
        print(f"convert {minutes} min: {60 * minutes / seconds:.1f} x real time, {peak_mb:.0f} MB")


if __name__ == "__main__":
    main()

"""The speed and memory of `--voice main --clean`, and the denoiser beside its makers' C library.

    hearing.py AUDIO SCRATCH [LIBDEEPFILTER]

The library is `libdeepfilter.so`, built from DeepFilterNet's `libDF`.
"""

import ctypes
import shutil
import sys
import time
from pathlib import Path

import numpy as np
from common import VCPREP, load, recordings, timed, write_long

from vcprep.models import denoiser, store

LAG, HOP = 1440, 480


def slicing(raw, out, **options):
    shutil.rmtree(out, ignore_errors=True)
    return timed(*VCPREP, "slice", raw, out, "--voice", "main", "--clean", **options)


def against_pitch(utterances, scratch):
    write_long(raw := scratch / "talk.wav", utterances, 1200)
    hearing_s = slicing(raw, out := scratch / "heard").seconds
    pitch_s = timed(*VCPREP, "features", out, "--only", "pitch").seconds
    again_s = timed(*VCPREP, "slice", raw, out, "--voice", "each").seconds
    print(f"20 min: {hearing_s:.1f} s, pitch {pitch_s:.1f} s, ratio {hearing_s / pitch_s:.2f}")
    print(f"another --voice: {again_s:.1f} s", flush=True)


def memory(utterances, scratch):
    for hours in (1, 10):
        write_long(raw := scratch / "talk.wav", utterances, 3600 * hours, 16000, 1)
        run = slicing(raw, scratch / "heard", memory=True)
        print(
            f"{hours} h: {run.seconds:.0f} s, {run.peak_mb:.0f} MB, {run.main_peak_mb:.0f} of it in the main process",
            flush=True,
        )
    raw.unlink()
    shutil.rmtree(scratch / "heard")


def against_library(audio, path):
    speech = np.concatenate([load(each, 48000) for each in recordings(audio / "speech/arctic_bdl")[:12]])[: 30 * 48000]
    noise = np.resize(load(audio / "noise/city.ogg", 48000).mean(1), len(speech))
    noisy = (speech + noise * speech.std() / noise.std() * 0.4).astype(np.float32)
    library = ctypes.CDLL(path)
    library.df_create.restype, library.df_create.argtypes = (
        ctypes.c_void_p,
        [ctypes.c_char_p, ctypes.c_float, ctypes.c_char_p],
    )
    library.df_process_frame.argtypes = [ctypes.c_void_p] * 3
    state = library.df_create(bytes(store.path_of(store.DENOISER)), 100.0, None)
    denoiser.denoise(noisy[:48000])
    began, ours = time.perf_counter(), denoiser.denoise(noisy)
    between, theirs = time.perf_counter(), np.zeros_like(padded := np.pad(noisy, (0, LAG)))
    for at in range(0, len(padded), HOP):
        library.df_process_frame(state, padded[at:].ctypes.data, theirs[at:].ctypes.data)
    ratio = (time.perf_counter() - between) / (between - began)
    ratios_db = [si_sdr_db(each, speech) for each in (ours, theirs[LAG:], denoiser.denoise(noisy, sparing=True))]
    print(
        f"denoising: {ratio:.1f} times as fast; SI-SDR",
        "{:.2f} dB, the library {:.2f} dB, sparing {:.2f} dB".format(*ratios_db),
    )


def si_sdr_db(heard, clean):
    wanted = clean * (heard @ clean) / (clean @ clean)
    return 10 * np.log10((wanted @ wanted) / ((heard - wanted) ** 2).sum())


if __name__ == "__main__":
    audio, scratch = map(Path, sys.argv[1:3])
    if sys.argv[3:]:
        against_library(audio, sys.argv[3])
    against_pitch(recordings(audio / "speech/lj"), scratch)
    memory(recordings(audio / "speech/lj"), scratch)

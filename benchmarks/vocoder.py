"""Copy synthesis: real recordings, analysed and rebuilt. No trained voice can score better than this.

vocoder.py AUDIO_DIR, in a Python that also has what score_voice.py needs
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import soxr
from common import load, recordings

import vcprep
from vcprep.audio.loudness import block_powers, gain_to_reach
from vcprep.voice.vocoder import VOCODERS
from vcprep.voice.vocoder.frames import RATE_HZ, REFERENCE_LUFS

TUNED_ON = ("lj", "vctk_p226", "librispeech_1688", "librispeech_367")
JUDGE_HZ, DNSMOS_SAMPLES = 16000, 144160
ROOM_HZ = 100


@cache
def speaker_judge():
    from resemblyzer import VoiceEncoder

    return VoiceEncoder("cpu", verbose=False)


def as_heard(audio):
    audio = soxr.resample(audio, RATE_HZ, JUDGE_HZ)
    return audio * 0.7 / np.abs(audio).max()


def embeddings(sounds):
    from resemblyzer import preprocess_wav

    return np.array([speaker_judge().embed_utterance(preprocess_wav(as_heard(sound))) for sound in sounds])


def likeness(sounds, target):
    return float((embeddings(sounds) @ target).mean() / np.linalg.norm(target))


def quality(sounds, windows=6):
    from speechmos import dnsmos

    joined = np.concatenate([as_heard(sound) for sound in sounds])
    whole = joined[: len(joined) // DNSMOS_SAMPLES * DNSMOS_SAMPLES].reshape(-1, DNSMOS_SAMPLES)
    return float(np.mean([dnsmos.run(window, JUDGE_HZ)["ovrl_mos"] for window in whole[:windows]]))


def without_room(audio):
    spectrum, hz = np.fft.rfft(audio), np.fft.rfftfreq(len(audio), 1 / RATE_HZ)
    return np.fft.irfft(spectrum * np.clip((hz - ROOM_HZ + 10) / 20, 0, 1), len(audio)).astype(np.float32)


def rumble_db(sounds):
    power = sum((np.abs(np.fft.rfft(sound))[: 60 * len(sound) // RATE_HZ] ** 2).sum() / len(sound) for sound in sounds)
    return 10 * np.log10(power)


def levelled(path):
    audio = load(path, RATE_HZ)
    return (audio - audio.mean()) * np.float32(gain_to_reach(block_powers(audio, RATE_HZ), REFERENCE_LUFS))


def rebuilt(audio, vocoder):
    return vocoder.synthesise(vocoder.analyse(audio, vcprep.track_pitch(audio, RATE_HZ)[1]), RATE_HZ)[: len(audio)]


def compare(real):
    """Likeness and DNSMOS of the real sounds and of each vocoder's; likeness without the room; the rumble added."""
    kinds = [real, *([rebuilt(sound, vocoder) for sound in real] for vocoder in VOCODERS.values())]
    dry = [list(map(without_room, sounds)) for sounds in kinds]
    target, dry_target = embeddings(real).mean(0), embeddings(dry[0]).mean(0)
    return [
        *(figure for sounds in kinds for figure in (likeness(sounds, target), quality(sounds))),
        *(likeness(sounds, dry_target) for sounds in dry),
        rumble_db(kinds[2]) - rumble_db(real),
    ]


def show(name, row):
    pairs = " | ".join(f"{row[n]:.3f} / {row[n + 1]:.2f}" for n in (0, 2, 4))
    print(f"| {name} | {pairs} | {', '.join(f'{each:.3f}' for each in row[6:9])} | {row[9]:+.0f} dB |", flush=True)


def main(audio):
    print(f"| Voice | Real | First vocoder | Second | The three, cut under {ROOM_HZ} Hz | Second's power under 60 Hz |")
    rows = {}
    for folder in sorted(path for path in (audio / "speech").iterdir() if path.is_dir()):
        rows[folder.name] = compare([levelled(path) for path in recordings(folder)[:12]])
        show(folder.name + " (tuned on)" * (folder.name in TUNED_ON), rows[folder.name])
    show("Mean of all", np.mean(list(rows.values()), 0))
    show("Mean of those not tuned on", np.mean([row for name, row in rows.items() if name not in TUNED_ON], 0))
    show("vocadito's song", compare(np.array_split(levelled(audio / "pitch/vocadito_1.flac"), 5)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

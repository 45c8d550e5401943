"""HOW-TO-TRAIN.txt for each text-to-speech trainer."""

import math
import sys
from dataclasses import dataclass
from pathlib import Path

from vcprep.exports.instructions import Reader
from vcprep.exports.speech_audio import AUDIO

_ESPEAK_VOICES = {"en": "en-us", "": "en-us", "zh": "cmn", "no": "nb", "fr": "fr-fr"}
_PHONEME_TYPES = {"ja": "japanese", "he": "hebrew"}  # espeak-ng reads no kanji, and no Hebrew without its vowels
_F5_EPOCHS, _F5_BATCH_S = 100, 3200 * 256 / 24000  # its defaults
_TITLES = {
    "gpt-sovits": "GPT-SoVITS",
    "piper": "Piper",
    "f5-tts": "F5-TTS",
    "ljspeech": "a trainer that reads LJ Speech",
}


@dataclass(frozen=True)
class Contents:
    speakers: int
    language: str  # of most clips, or ""
    seconds: float
    fingerprint: str  # of the rows and their sound


def guide(to: str, folder: Path, list_name: str, contents: Contents) -> tuple[str, list[str]]:
    """The text, and the first command in it, if it has one."""
    reader, listed = Reader({"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")), folder / list_name
    if to == "gpt-sovits":
        steps, command = _gpt_sovits(folder, listed), list[str]()
    elif to == "piper":
        steps, command = _piper(reader, folder, listed, contents)
    elif to == "f5-tts":
        steps, command = _f5(reader, listed, contents.seconds)
    else:
        steps, command = _ljspeech(folder), []
    return reader.how_to(_TITLES[to], steps, None) + "\n", command


def _gpt_sovits(folder: Path, listed: Path) -> list[str]:
    return [
        "Start GPT-SoVITS's WebUI, open the tab 1-GPT-SOVITS-TTS, and give the model a name.\n"
        "Pass over its slicing, ASR and proofreading tools: that work is done.",
        f'In the tab 1A, set "Text labelling file" to\n    {listed}\n'
        f'and "Audio dataset folder" to\n    {folder / AUDIO}\n'
        "If you move this export, give both new places. The list needs no change.",
        'Press the button for "Training Set One-Click Formatting", and wait for it to finish.',
        "In the tab 1B, train SoVITS, and then GPT.",
        f"In the tab 1C, open the inference page. The reference audio and its text are in\n    {folder / 'reference'}",
    ]


def _piper(reader: Reader, folder: Path, listed: Path, contents: Contents) -> tuple[list[str], list[str]]:
    language, voice = contents.language, _ESPEAK_VOICES.get(contents.language, contents.language)
    options = {
        "data.voice_name": "voice",
        "data.csv_path": listed,
        "data.audio_dir": folder / AUDIO,
        "model.sample_rate": 22050,
        "data.espeak_voice": voice,
        # Piper files a row's sound under its number and first words, and would not notice that either has changed.
        "data.cache_dir": folder / "cache" / contents.fingerprint,
        "data.config_path": folder / "config.json",
        "data.batch_size": 16,
    }
    options |= {"data.phoneme_type": _PHONEME_TYPES[language]} if language in _PHONEME_TYPES else {}
    options |= {"model.num_speakers": contents.speakers} if contents.speakers > 1 else {}
    command = ["python", "-m", "piper.train", "fit", *(w for k, v in options.items() for w in (f"--{k}", str(v)))]
    steps = [
        "Install Piper for training, as docs/TRAINING.md in github.com/OHF-Voice/piper1-gpl says."
        + ('\nJapanese needs its extra as well: pip install -e ".[train,ja]"' if language == "ja" else ""),
        f"In its environment, run:{reader.command(command)}\n"
        f"If {voice} is not the language of the speech, change it; `espeak-ng --voices` lists the others.\n"
        "After another export, take the command from this file again: its cache folder changes with the clips.",
        'With less than a few hours of speech, add --model.warmstart_ckpt and one of Piper\'s "medium" checkpoints.\n'
        "--ckpt_path is for going on with a run of your own.",
    ]
    return steps, command


def _f5(reader: Reader, listed: Path, seconds: float) -> tuple[list[str], list[str]]:
    command = ["python", "src/f5_tts/train/datasets/prepare_csv_wavs.py", str(listed), "data/voice_pinyin"]
    train = ["python", "src/f5_tts/train/finetune_cli.py", "--dataset_name", "voice", "--finetune"]
    # Left alone, it warms up for 20,000 updates and first saves after 5,000: more than a short run has.
    tenth = math.ceil(seconds / _F5_BATCH_S) * _F5_EPOCHS // 10
    train += ["--num_warmup_updates", str(min(tenth, 20000)), "--last_per_updates", str(min(tenth, 5000))]
    steps = [
        reader.open_terminal("F5-TTS's own folder"),
        f"In its environment, prepare the data:{reader.command(command)}\n"
        "The list names each file in full, so after moving this export, export again to the new place.",
        f"Train:{reader.command(train)}",
        'To hear ckpts/voice/model_last.pt, clear "Use EMA" under "Test Model" in f5-tts_finetune-gradio, or give\n'
        "use_ema=False to F5TTS() in Python. After a short run, the averaged weights are mostly the old voice.",
    ]
    return steps, command


def _ljspeech(folder: Path) -> list[str]:
    return [
        f"Give the trainer this folder where it asks for LJ Speech's:\n    {folder}",
        'For Coqui TTS, that is BaseDatasetConfig(formatter="ljspeech", meta_file_train="metadata.csv", path=...).',
        "The third column has figures, symbols and abbreviations as the words that were said. Train on that one.",
    ]

"""HOW-TO-TRAIN.txt for each text-to-speech trainer."""

import sys
from pathlib import Path

from vcprep.exports.handover import Reader
from vcprep.exports.speech_audio import AUDIO

_ESPEAK_VOICES = {"en": "en-us", "": "en-us", "zh": "cmn", "no": "nb", "fr": "fr-fr"}
_TITLES = {
    "gpt-sovits": "GPT-SoVITS",
    "piper": "Piper",
    "f5-tts": "F5-TTS",
    "ljspeech": "a trainer that reads LJ Speech",
}


def guide(to: str, folder: Path, list_name: str, speakers: int, language: str) -> tuple[str, list[str]]:
    """The text, and the first command in it, if it has one."""
    reader, listed = Reader({"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")), folder / list_name
    if to == "gpt-sovits":
        steps, command = _gpt_sovits(folder, listed), list[str]()
    elif to == "piper":
        steps, command = _piper(reader, folder, listed, speakers, language)
    elif to == "f5-tts":
        steps, command = _f5(reader, listed)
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


def _piper(reader: Reader, folder: Path, listed: Path, speakers: int, language: str) -> tuple[list[str], list[str]]:
    options = {
        "data.voice_name": "voice",
        "data.csv_path": listed,
        "data.audio_dir": folder / AUDIO,
        "model.sample_rate": 22050,
        "data.espeak_voice": _ESPEAK_VOICES.get(language, language),
        "data.cache_dir": folder / "cache",
        "data.config_path": folder / "config.json",
        "data.batch_size": 16,
    } | ({"model.num_speakers": speakers} if speakers > 1 else {})
    command = ["python", "-m", "piper.train", "fit", *(w for k, v in options.items() for w in (f"--{k}", str(v)))]
    steps = [
        "Install Piper for training, as docs/TRAINING.md in github.com/OHF-Voice/piper1-gpl says.",
        f"In its environment, run:{reader.command(command)}"
        + ("" if language else "\nIf the speech is not English, change en-us; `espeak-ng --voices` lists the others."),
        'With less than a few hours of speech, add --ckpt_path and one of Piper\'s "medium" checkpoints.',
    ]
    return steps, command


def _f5(reader: Reader, listed: Path) -> tuple[list[str], list[str]]:
    command = ["python", "src/f5_tts/train/datasets/prepare_csv_wavs.py", str(listed), "data/voice_pinyin"]
    train = ["python", "src/f5_tts/train/finetune_cli.py", "--dataset_name", "voice", "--finetune"]
    steps = [
        reader.open_terminal("F5-TTS's own folder"),
        f"In its environment, prepare the data:{reader.command(command)}\n"
        "The list names each file in full, so after moving this export, export again to the new place.",
        f"Train:{reader.command(train)}",
    ]
    return steps, command


def _ljspeech(folder: Path) -> list[str]:
    return [
        f"Give the trainer this folder where it asks for LJ Speech's:\n    {folder}",
        'For Coqui TTS, that is BaseDatasetConfig(formatter="ljspeech", meta_file_train="metadata.csv", path=...).',
        "Figures in the text are not spelt out, unless your own table did so. Turn on the trainer's text cleaner.",
    ]

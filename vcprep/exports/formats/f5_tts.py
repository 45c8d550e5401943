"""The list that F5-TTS is fine-tuned from."""

import math
from importlib import resources

from vcprep.exports.instructions import Reader
from vcprep.exports.speech_lists import Cells, Instructions, SpeechExport, SpeechFormat, spoken_text

_SCRIPT = "full_paths.py"
_EPOCHS, _BATCH_S = 100, 3200 * 256 / 24000  # its defaults


def _table(export: SpeechExport) -> list[Cells]:
    return [("audio_file", "text"), *((export.wav(row), spoken_text(row)) for row in export.rows)]


def _write_script(export: SpeechExport) -> list[str]:
    script = resources.files("vcprep.exports.formats") / f"f5_{_SCRIPT}"
    export.output.write_bytes(export.folder / _SCRIPT, script.read_bytes())
    return []


def _instructions(export: SpeechExport, reader: Reader) -> Instructions:
    command = ["python", "src/f5_tts/train/datasets/prepare_csv_wavs.py", "data/vcprep.csv", "data/voice_pinyin"]
    train = ["python", "src/f5_tts/train/finetune_cli.py", "--dataset_name", "voice", "--finetune"]
    # Left alone, it warms up for 20,000 updates and first saves after 5,000: more than a short run has.
    tenth = math.ceil(export.seconds / _BATCH_S) * _EPOCHS // 10
    train += ["--num_warmup_updates", str(min(tenth, 20000)), "--last_per_updates", str(min(tenth, 5000))]
    steps = [
        reader.open_terminal("F5-TTS's own folder"),
        f"In its environment, type python and a space, drag {_SCRIPT} into the window, and press Enter.\n"
        "That file is in the export, and tells F5-TTS where the clips are. If you move them, begin again from here.",
        f"Prepare the data:{reader.command(command)}",
        f"Train:{reader.command(train)}",
        'To hear ckpts/voice/model_last.pt, clear "Use EMA" under "Test Model" in f5-tts_finetune-gradio, or give\n'
        "use_ema=False to F5TTS() in Python. After a short run, the averaged weights are mostly the old voice.",
    ]
    return steps, []


FORMAT = SpeechFormat(
    "f5-tts", "F5-TTS", 24000, _table, _instructions, limits_s=(0.3, 30), finish=_write_script, other_paths=(_SCRIPT,)
)

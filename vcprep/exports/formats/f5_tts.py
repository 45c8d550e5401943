"""The list that F5-TTS is fine-tuned from."""

import math

from vcprep.exports.instructions import Reader
from vcprep.exports.speech_lists import Cells, Instructions, SpeechExport, SpeechFormat, spoken_text

_EPOCHS, _BATCH_S = 100, 3200 * 256 / 24000  # its defaults


def _table(export: SpeechExport) -> list[Cells]:
    return [("audio_file", "text"), *((str(export.wav(row)), spoken_text(row)) for row in export.rows)]


def _instructions(export: SpeechExport, reader: Reader) -> Instructions:
    command = ["python", "src/f5_tts/train/datasets/prepare_csv_wavs.py", str(export.list_file), "data/voice_pinyin"]
    train = ["python", "src/f5_tts/train/finetune_cli.py", "--dataset_name", "voice", "--finetune"]
    # Left alone, it warms up for 20,000 updates and first saves after 5,000: more than a short run has.
    tenth = math.ceil(export.seconds / _BATCH_S) * _EPOCHS // 10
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


FORMAT = SpeechFormat("f5-tts", "F5-TTS", 24000, _table, _instructions, limits_s=(0.3, 30), has_full_paths=True)

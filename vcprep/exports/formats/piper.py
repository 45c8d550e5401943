"""The list that Piper trains from."""

import statistics

from vcprep.exports.instructions import Reader
from vcprep.exports.speech_audio import AUDIO
from vcprep.exports.speech_lists import LIST, Cells, Instructions, SpeechExport, SpeechFormat, as_text, spoken_text
from vcprep.runtime.names import fingerprint
from vcprep.stages.transcripts.languages import code_of

_ESPEAK_VOICES = {"en": "en-us", "": "en-us", "zh": "cmn", "no": "nb", "fr": "fr-fr"}
# espeak-ng reads no kanji, no Hebrew without its vowels, and no Thai without spaces.
_PHONEME_TYPES = {"ja": "japanese", "he": "hebrew", "th": "thai"}


def _table(export: SpeechExport) -> list[Cells]:
    table = [(f"{row['id']}.wav", export.speakers[row["speaker"]], spoken_text(row)) for row in export.rows]
    return [cells if len(export.speakers) > 1 else cells[::2] for cells in table]


def _instructions(export: SpeechExport, reader: Reader) -> Instructions:
    language = statistics.mode(code_of(row.get("language") or "") for row in export.rows)
    voice = _ESPEAK_VOICES.get(language, language)
    contents = language + as_text(_table(export)) + "".join(row["digest"] for row in export.rows)
    options = {
        "data.voice_name": "voice",
        "data.csv_path": LIST,
        "data.audio_dir": AUDIO,
        "model.sample_rate": FORMAT.rate_hz,
        "data.espeak_voice": voice,
        # Piper files a row's sound under its number and first words, and would not notice that either has changed.
        "data.cache_dir": f"cache/{fingerprint(contents)}",
        "data.config_path": "config.json",
        "data.batch_size": 16,
    }
    options |= {"data.phoneme_type": _PHONEME_TYPES[language]} if language in _PHONEME_TYPES else {}
    options |= {"model.num_speakers": len(export.speakers)} if len(export.speakers) > 1 else {}
    command = ["python", "-m", "piper.train", "fit", *(w for k, v in options.items() for w in (f"--{k}", str(v)))]
    steps = [
        "Install Piper for training, as docs/TRAINING.md in github.com/OHF-Voice/piper1-gpl says."
        + (f'\nThis language needs an extra: pip install -e ".[train,{language}]"' if language in ("ja", "th") else ""),
        reader.open_terminal("the export's folder"),
        f"In Piper's environment, run:{reader.command(command)}\n"
        f"If {voice} is not the language of the speech, change it; `espeak-ng --voices` lists the others.\n"
        "After another export, take the command from this file again: its cache folder changes with the clips.",
        'With less than a few hours of speech, add --model.warmstart_ckpt and one of Piper\'s "medium" checkpoints.\n'
        "--ckpt_path is for going on with a run of your own.",
    ]
    return steps, command


FORMAT = SpeechFormat("piper", "Piper", 22050, _table, _instructions)

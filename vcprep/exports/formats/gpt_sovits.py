"""The list that GPT-SoVITS trains from, and a reference clip for each speaker."""

import math
import statistics
from collections.abc import Iterator, Sequence

from vcprep.dataset import names
from vcprep.exports.instructions import Reader
from vcprep.exports.speech_audio import AUDIO
from vcprep.exports.speech_lists import Cells, Instructions, SpeechExport, SpeechFormat, spoken_text
from vcprep.runtime import files
from vcprep.stages.transcripts.languages import code_of

_LIST, _REFERENCE = "train.list", "reference"
_REFERENCE_S = 3.0, 9.99  # GPT-SoVITS counts samples at 16 kHz, and refuses one too many


def _table(export: SpeechExport) -> list[Cells]:
    return [
        (export.wav(row), export.speakers[row["speaker"]], code_of(row["language"]), spoken_text(row))
        for row in export.rows
    ]


def _write_references(export: SpeechExport) -> Iterator[str]:
    output, written = export.output, set()
    for speaker in export.speakers:
        if best := _best_reference([row for row in export.rows if row["speaker"] == speaker]):
            stem = export.folder / _REFERENCE / names.folder_name(speaker)
            output.write_bytes(stem.with_suffix(".wav"), (export.folder / export.wav(best)).read_bytes())
            output.write_text(stem.with_suffix(".txt"), spoken_text(best) + "\n")
            written.add(stem.name)
        else:
            yield f"{speaker} has no clip of 3 to 10 s to be the reference."
    for path in (export.folder / _REFERENCE).glob("*"):
        if path.stem not in written:
            output.remove(path)


def _best_reference(rows: Sequence[files.JsonObject]) -> files.JsonObject | None:
    """Pick a whole, calm, clean sentence at the speaker's usual pitch, since the voice will imitate it."""
    usual_hz = statistics.median([row["pitch_median_hz"] for row in rows if row.get("pitch_median_hz")] or [1])

    def faults(row: files.JsonObject) -> float:
        text, octaves_off = row["text"].strip(), abs(math.log2((row.get("pitch_median_hz") or usual_hz / 2) / usual_hz))
        is_part = text[0].islower() + (text[-1] not in ".\u3002")
        return (
            40 * len(row["flags"])
            + 8 * is_part
            + 30 * octaves_off
            + abs(row["duration"] - 6)
            - min(row.get("snr_db", 0), 40) / 2
        )

    return min((row for row in rows if _REFERENCE_S[0] <= row["duration"] <= _REFERENCE_S[1]), key=faults, default=None)


def _instructions(export: SpeechExport, reader: Reader) -> Instructions:
    steps = [
        "Start GPT-SoVITS's WebUI, open the tab 1-GPT-SOVITS-TTS, and give the model a name.\n"
        "Pass over its slicing, ASR and proofreading tools: that work is done.",
        f'In the tab 1A, set "Text labelling file" to the full path of {_LIST}, which is beside this guide,\n'
        f'and "Audio dataset folder" to the full path of the folder {AUDIO}. Both are needed.\n{reader.copy_path()}',
        'Press the button for "Training Set One-Click Formatting", and wait for it to finish.',
        "In the tab 1B, train SoVITS, and then GPT.",
        f"In the tab 1C, open the inference page. The reference audio and its text are in the folder {_REFERENCE}.",
    ]
    return steps, []


FORMAT = SpeechFormat(
    "gpt-sovits",
    "GPT-SoVITS",
    32000,
    _table,
    _instructions,
    list_name=_LIST,
    limits_s=(0.6, 54),
    languages=("zh", "ja", "en", "ko", "yue"),
    finish=_write_references,
    other_paths=(_REFERENCE,),
)

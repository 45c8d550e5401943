"""The layout of LJ Speech, which many text-to-speech trainers read."""

from collections.abc import Iterator

from vcprep.exports.instructions import Reader
from vcprep.exports.speech_lists import Cells, Instructions, SpeechExport, SpeechFormat, one_cell, spoken_text


def _table(export: SpeechExport) -> list[Cells]:
    return [(row["id"], one_cell(row["text"]), spoken_text(row)) for row in export.rows]


def _finish(export: SpeechExport) -> Iterator[str]:
    if len(export.speakers) > 1:
        yield f"This layout has no speakers, so all {len(export.speakers)} are in it as one."


def _instructions(export: SpeechExport, reader: Reader) -> Instructions:
    steps = [
        f"Where the trainer asks for LJ Speech's folder, give it the one that holds this guide.\n{reader.copy_path()}",
        'For Coqui TTS, that is BaseDatasetConfig(formatter="ljspeech", meta_file_train="metadata.csv", path=...).',
        "The third column has figures, symbols and abbreviations as the words that were said. Train on that one.",
    ]
    return steps, []


FORMAT = SpeechFormat("ljspeech", "a trainer that reads LJ Speech", 22050, _table, _instructions, finish=_finish)

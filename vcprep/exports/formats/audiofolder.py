"""The `audiofolder` layout of Hugging Face `datasets`."""

from vcprep.dataset.folder import Dataset
from vcprep.exports.corpora import INTERNAL, CorpusFormat, audio_name, kept_rows
from vcprep.runtime import files
from vcprep.runtime.output_folder import OutputFolder

_METADATA = "train/metadata.jsonl"


def _write_metadata(dataset: Dataset, output: OutputFolder) -> str:
    columns = dict.fromkeys(key for row in kept_rows(dataset) for key in row if key not in INTERNAL)
    with output.writing(output.path / _METADATA, durable=True) as file:
        for row in kept_rows(dataset):
            cells = {column: row.get(column) for column in columns}
            file.write(files.json_line({"file_name": f"audio/{audio_name(row['digest'])}"} | cells))
    return f'datasets.load_dataset("audiofolder", data_dir={str(output.path)!r})'


FORMAT = CorpusFormat("audiofolder", "train/audio", (_METADATA,), _write_metadata)

"""Lhotse's manifests of recordings, supervisions and cuts."""

import gzip
import json
from collections.abc import Iterator

from vcprep.dataset.folder import Dataset
from vcprep.exports.corpora import INTERNAL, CorpusFormat, audio_name, kept_rows
from vcprep.runtime import files
from vcprep.runtime.output_folder import OutputFolder

_MANIFESTS = ("recordings.jsonl.gz", "supervisions.jsonl.gz", "cuts.jsonl.gz")


def _write_manifests(dataset: Dataset, output: OutputFolder) -> str:
    rate, folder = dataset.settings.sample_rate, output.path

    def cuts() -> Iterator[files.JsonObject]:
        for row in kept_rows(dataset):
            samples = round(row["duration"] * rate)
            whole = {"id": row["id"], "start": 0, "duration": samples / rate, "channel": 0}
            source = {"type": "file", "channels": [0], "source": f"audio/{audio_name(row['digest'])}"}
            recording = {"id": row["id"], "sources": [source], "sampling_rate": rate, "num_samples": samples}
            recording |= {"duration": samples / rate, "channel_ids": [0]}
            supervision = whole | {"recording_id": row["id"], "speaker": row["speaker"]}
            supervision |= {key: row[key] for key in ("text", "language") if row.get(key)}
            custom = {key: value for key, value in row.items() if key not in (*INTERNAL, *supervision, "end")}
            supervision["custom"] = custom | {"source_start": row["start"], "source_end": row["end"]}
            yield whole | {"supervisions": [supervision], "recording": recording, "type": "MonoCut"}

    tables = ((cut["recording"] for cut in cuts()), (cut["supervisions"][0] for cut in cuts()), cuts())
    for name, rows in zip(_MANIFESTS, tables, strict=True):
        with output.writing(folder / name) as file, gzip.GzipFile("", "wb", fileobj=file, mtime=0) as packed:
            # As ASCII: Lhotse reads these in the system's code page.
            packed.writelines(f"{json.dumps(row)}\n".encode() for row in rows)
    return f"lhotse.load_manifest({str(folder / 'cuts.jsonl.gz')!r}).with_recording_path_prefix({str(folder)!r})"


FORMAT = CorpusFormat("lhotse", "audio", _MANIFESTS, _write_manifests)

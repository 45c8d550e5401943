"""Datasets with text, and a way to say what Whisper heard without running it."""

import csv

import numpy as np
from signals import RATE, manifest, phrase, save

import vcprep
from vcprep.dataset.folder import Dataset
from vcprep.stages.transcripts.records import Setup, words_set, write_setup

SURE = {"confidence": -0.1, "no_speech": 0.0, "ran_on": False, "other_language": None}


def phrases(raw, count=3):
    """A recording with a phrase of 3 s every 6 s."""
    save(raw / "a.wav", np.concatenate([np.pad(phrase(3, hz=120 + 20 * n), (0, 3 * RATE)) for n in range(count)]))


def subtitles(*cues):
    return "".join(f"{n}\n00:00:{a:06.3f} --> 00:00:{b:06.3f}\n{text}\n\n" for n, (a, b, text) in enumerate(cues, 1))


def hear(out, texts, language="en", version=2, **changes):
    """A text for each clip in turn, its words spread evenly over it. None is for a clip that was not heard."""
    write_setup(Dataset(out), Setup(None, "given", language))
    store = words_set(out, "given", language, version)
    for row, text in zip(manifest(out), texts, strict=True):
        if text is None:
            continue
        edges = np.linspace(0.3, row["duration"] - 0.3, len(words := [f" {word}" for word in text.split()]) + 1)
        times_s = np.column_stack([edges[:-1], edges[1:]])
        store.journal.append([store.save(row["digest"], times_s, words=words, **SURE | changes)])
    vcprep.report(out)


def texts_of(out):
    return [(row.get("text"), row.get("text_from")) for row in manifest(out)]


def read_sheet(out):
    with open(out / "transcripts.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save_sheet(out, rows, encoding="utf-8-sig", delimiter=","):
    with open(out / "transcripts.csv", "w", encoding=encoding, errors="replace", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)

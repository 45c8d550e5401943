"""Datasets with text, and a way to say what Whisper heard without running it."""

import csv

import numpy as np
from signals import manifest

import vcprep
from vcprep.dataset.folder import Dataset
from vcprep.stages.transcripts.records import Setup, words_set, write_setup

SURE = {"confidence": -0.1, "no_speech": 0.0, "ran_on": False, "other_language": None}


def hear(out, texts):
    """A text for each clip in turn, its words spread evenly over it."""
    write_setup(Dataset(out), Setup(None, "given", "en"))
    store = words_set(out, "given", "en")
    for row, text in zip(manifest(out), texts, strict=True):
        edges = np.linspace(0.3, row["duration"] - 0.3, len(words := [f" {word}" for word in text.split()]) + 1)
        store.journal.append([store.save(row["digest"], np.column_stack([edges[:-1], edges[1:]]), words=words, **SURE)])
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

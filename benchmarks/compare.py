"""Does `compare` put early, late, overfitted and damaged checkpoints in the order that independent judges do?

compare.py AUDIO_DIR TOOLS_DIR SCRATCH [--target arctic_bdl]

It needs the packages that TOOLS_DIR/score_voice.py names. The judges' order is the mean of their three ranks.
"""

import argparse
import json
import os
import shutil
import sys
import time
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import torch
from common import recordings
from scipy.stats import rankdata, spearmanr

import vcprep
from vcprep.voice.model.voice import Voice

RUNS = {"full": (40, (10, 30, 60, 100, 200, 400, 800)), "little": (7, (200, 800))}  # files, and the steps compared
NOISE = (0.15, 0.4, 1.0)  # added to the weights of step 400, as a share of each matrix's spread
VOICES, SENTENCES = ("lj", "arctic_bdl", "vctk_p225", "vctk_p226"), 4


def quiet(event):
    pass


def train(target, scratch):
    models = {}
    for name, (files, steps) in RUNS.items():
        (raw := scratch / f"{name}-raw").mkdir(parents=True, exist_ok=True)
        for path in recordings(target)[:files]:
            shutil.copyfile(path, raw / path.name)
        for step in steps:
            models[f"{name} {step}"] = path = scratch / name / f"runs/builtin/models/step-{step}.safetensors"
            if not path.exists():
                vcprep.run(raw, scratch / name, preset="cpu", voice="all", batch_size=16, max_steps=step)
    for share in NOISE:
        voice = Voice.load(models["full 400"], torch.device("cpu"))
        torch.manual_seed(0)
        for weight in (each.data for each in voice.network.parameters() if each.ndim > 1 and len(each) > 1):
            weight += share * weight.std() * torch.randn_like(weight)
        models[f"damaged {share}"] = path = scratch / f"damaged-{share}.safetensors"
        path.write_bytes(voice.pack())
    return models


def own_scores(models, scratch):
    """Score them all as the checkpoints of one run."""
    shutil.rmtree(dataset := scratch / "compared", ignore_errors=True)
    shutil.copytree(scratch / "full", dataset, ignore=shutil.ignore_patterns("runs", "disguise*"))
    (folder := dataset / "runs/builtin/models").mkdir(parents=True)
    shutil.copytree(
        scratch / "full/runs/builtin/checkpoints", folder.with_name("checkpoints")
    )  # for its held-out clips
    for number, path in enumerate(models.values(), 1):
        shutil.copyfile(path, folder / f"step-{number}.safetensors")
    began, rows = time.process_time(), vcprep.compare(dataset, trainer="builtin", on_event=quiet).checkpoints
    print(f"Scoring took {(time.process_time() - began) / len(rows):.1f} s of CPU a checkpoint.", flush=True)
    return rows[: len(models)]


def judged(models, speech, target, scratch):
    import score_voice

    score_voice.pipeline, score_voice.VoiceEncoder = cache(score_voice.pipeline), cache(score_voice.VoiceEncoder)
    others = [voice for voice in VOICES if voice != target]
    texts = score_voice.read_transcripts([speech / voice / "transcripts.tsv" for voice in others])
    for voice in others:
        (scratch / voice).mkdir(exist_ok=True)
        for path in [path for path in recordings(speech / voice) if 2.5 < soundfile.info(path).duration < 7][
            :SENTENCES
        ]:
            shutil.copyfile(path, scratch / voice / path.name)
    for name, model in models.items():
        converted = scratch / "converted" / f"{name} {zlib.crc32(model.read_bytes()):08x}"
        if not (stored := converted / "judged.json").exists():  # judging takes most of the time
            for voice in others:
                vcprep.convert(model, scratch / voice, converted, device="cpu", on_event=quiet)
            figures = score_voice.score(recordings(speech / target), score_voice.audio_files(converted), texts)
            stored.write_text(json.dumps(figures, default=float))
        yield json.loads(stored.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("audio", "tools", "scratch"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--target", default="arctic_bdl")
    given = parser.parse_args()
    sys.path.append(str(given.tools))
    speech, scratch = given.audio / "speech", given.scratch
    models = train(speech / given.target, scratch)
    ours, theirs = own_scores(models, scratch), []
    print(f"{'':14} score likeness words pitch quality | word errors, likeness, DNSMOS")
    for name, row, figures in zip(models, ours, judged(models, speech, given.target, scratch), strict=True):
        theirs.append([-figures["wer"], figures["similarity"], figures["dnsmos"]])
        print(f"{name:14}", *row.cells[1:], "|", *(f"{abs(value):.3f}" for value in theirs[-1]), flush=True)
    order = rankdata(theirs, axis=0).mean(1)
    print(f"Rank correlation: {spearmanr([row.score for row in ours], order).statistic:.2f}")
    for part, column in zip(("words", "likeness", "quality"), np.transpose(theirs), strict=True):
        print(f"  {part} with its own judge: {spearmanr([getattr(row, part) for row in ours], column).statistic:.2f}")
    os.environ.pop("VCPREP_MODELS", None)
    os.environ["VCPREP_CACHE"] = str(scratch / "empty-cache")
    plain = [row.score for row in own_scores(models, scratch)]
    print(f"Without the speaker model: {spearmanr(plain, order).statistic:.2f}")


if __name__ == "__main__":
    main()

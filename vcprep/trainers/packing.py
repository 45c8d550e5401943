"""The files of a pack: the small model, its retrieval index and its card."""

import io
import json
import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from vcprep.errors import VcprepError
from vcprep.exports.inventory import Inventory
from vcprep.models.hub import HUB_NAME
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.files import GB
from vcprep.trainers import model_files
from vcprep.trainers.inference.model import ExternalModel
from vcprep.trainers.program import Job
from vcprep.voice.model import archive

_INDEX_FRAMES = 60_000  # twenty minutes, and 184 MB
_FRAMES_PER_LIST = 39  # the fewest that faiss trains a list on


def write_builtin(model: Path, folder: Path, name: str) -> Path:
    arrays, about = archive.read_archive(model, archive.MODEL, archive.CHECKPOINT)
    if about["kind"] != archive.MODEL:
        raise VcprepError(f"{model} is a checkpoint, and not a finished model. Leave --checkpoint out.")
    about = {key: value for key, value in about.items() if key not in ("format", "kind", "checksum")}
    if not HUB_NAME.fullmatch(about.get("encoder") or ""):  # a folder's path; its key still tells the right weights
        about["encoder"] = None
    files.write_bytes(path := folder / f"{name}.safetensors", archive.pack_archive(archive.MODEL, arrays, about))
    return path


def write_external(model: ExternalModel, folder: Path, name: str) -> Path:
    """Write only what converting reads, so that no optimiser, author or path goes along. Return the model's path."""
    import torch
    import yaml

    generator, config = model.generator, model.generator.config
    weights = {key: torch.from_numpy(array) for key, array in generator.weights.items()}
    if model.kind is model_files.RVC:
        path = folder / f"{name}.pth"
        stored = config | {"weight": {key: tensor.half() for key, tensor in weights.items()}, "info": name}
        stored |= {"sr": f"{generator.sample_rate // 1000}k", "f0": 1, "version": "v2", "embedder_model": "contentvec"}
        stored["speakers_id"] = 1 + max(speaker.number for speaker in model.card.speakers.values())
    elif model.kind is model_files.SOVITS:
        path = folder / f"G_{name}.pth"
        stored = {
            "model": weights,
            "iteration": 0,
            "learning_rate": config["train"]["learning_rate"],
            "optimizer": None,
        }
        files.write_text(folder / "config.json", json.dumps(config, indent=2))  # ASCII: it is read in any code page
    else:
        path, stored = folder / f"{name}.pt", {"model": weights}
        files.write_text(folder / "config.yaml", yaml.safe_dump({k: v for k, v in config.items() if k != "env"}))
    torch.save(stored, packed := io.BytesIO())
    files.write_bytes(path, packed.getvalue())
    return path


def write_index(context: Context, job: Job, target: Path) -> None:
    """Build RVC's retrieval index from the content features that were exported for training."""
    names = Inventory(job.data_folder).own_files(job.program.layout(job).folders[1:2])
    if not names:
        return context.warn(
            f"The features are gone from {job.data_folder}, so the pack has no index. It works without one; "
            "training again makes them anew."
        )
    paths = [job.data_folder / name for name in sorted(names)]
    with context.progress("Building the index", 1) as meter, context.pool(worker_bytes=1 * GB) as pool:
        # In another process: on a Mac, the OpenMP libraries of faiss and torch crash in one.
        pool.run_tasks([partial(_build_index, paths, target)], lambda _: meter.advance())


def _build_index(paths: Sequence[Path], target: Path) -> None:
    import faiss

    frames = sum(path.stat().st_size for path in paths) / (4 * 768)
    random, share = np.random.default_rng(0), _INDEX_FRAMES / frames
    parts = (np.load(path, mmap_mode="r") for path in paths)
    vectors = np.concatenate([part[random.random(len(part)) < share] for part in parts]).astype(np.float32)
    lists = max(1, min(int(16 * math.sqrt(len(vectors))), len(vectors) // _FRAMES_PER_LIST))
    index = faiss.index_factory(vectors.shape[1], f"IVF{lists},Flat")
    index.train(vectors)
    index.add(vectors)
    files.write_bytes(target, faiss.serialize_index(index).tobytes())

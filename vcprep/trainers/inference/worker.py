"""Runs in a trainer's own Python, which may be as old as 3.8, and imports nothing of vcprep's.

It builds the trainer's generator from job.json and weights.npz in a folder. Then, for each line on its input, it turns
features.npz into audio.npy. It answers each step with a line.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch

# The defaults of Applio's command line and of so-vits-svc-fork's.
_INDEX_RATE, _PROTECT, _NEIGHBOURS, _NOISE_SCALE = 0.3, 0.33, 8, 0.4


def _rvc_family(network: Any, job: dict[str, Any]) -> tuple[Any, Callable[..., Any]]:
    if job["index"]:
        import faiss

        index = faiss.deserialize_index(np.fromfile(job["index"], np.uint8))  # its own reader fails on some paths
        if index.d != 768:
            raise ValueError("The .index file belongs to another kind of model.")
        vectors = index.reconstruct_n(0, index.ntotal)

    def synthesise(speaker: Any, content: Any, f0_hz: Any, coarse: Any, voiced: Any) -> Any:
        if job["index"]:
            distances, nearest = index.search(content[0].cpu().numpy(), _NEIGHBOURS)
            weights = (nearest >= 0) / np.square(distances.astype(np.float64) + 1e-6)  # a small list has fewer
            shares = weights / (weights.sum(1, keepdims=True) + 1e-300)
            found = torch.from_numpy(np.einsum("nk,nkd->nd", shares, vectors[nearest])).float().to(content.device)
            pull = _INDEX_RATE * torch.from_numpy(nearest[:, 0] >= 0).to(content.device)
            content = content.lerp(found[None], (pull * torch.where(voiced, 1.0, _PROTECT))[..., None])
        if not job["fills_gaps"]:
            f0_hz, coarse = f0_hz * voiced, coarse.masked_fill(~voiced, 1)
        lengths = torch.tensor([content.shape[1]], device=content.device)
        return network.infer(content, lengths, coarse, f0_hz, speaker)[0]

    return network, synthesise


def _applio(job: dict[str, Any]) -> tuple[Any, Callable[..., Any]]:
    build, config = import_module("rvc.lib.algorithm.synthesizers").Synthesizer, job["config"]
    return _rvc_family(build(*config["config"], use_f0=True, text_enc_hidden_dim=768, vocoder=config["vocoder"]), job)


def _rvc(job: dict[str, Any]) -> tuple[Any, Callable[..., Any]]:
    module = import_module("infer.module.models" if os.path.isdir("infer/module") else "infer.lib.infer_pack.models")
    return _rvc_family(module.SynthesizerTrnMs768NSFsid(*job["config"]["config"], is_half=False), job)


def _sovits(job: dict[str, Any]) -> tuple[Any, Callable[..., Any]]:
    config, data = job["config"], job["config"]["data"]
    network = import_module("so_vits_svc_fork.modules.synthesizers").SynthesizerTrn(
        data["filter_length"] // 2 + 1, config["train"]["segment_size"] // data["hop_length"], **config["model"]
    )

    def synthesise(speaker: Any, content: Any, f0_hz: Any, voiced: Any) -> Any:
        return network.infer(content.mT, f0=f0_hz, uv=voiced.float(), g=speaker[None], noice_scale=_NOISE_SCALE)

    return network, synthesise


def _ddsp(job: dict[str, Any]) -> tuple[Any, Callable[..., Any]]:
    data, model = job["config"]["data"], job["config"]["model"]
    network = import_module("ddsp.vocoder").CombSubSuperFast(
        data["sampling_rate"], data["block_size"], model["win_length"], data["encoder_out_channels"], model["n_spk"]
    )

    def synthesise(speaker: Any, content: Any, f0_hz: Any, volume: Any) -> Any:
        return network(content, f0_hz[..., None], volume[..., None], spk_id=speaker[None] + 1)[0]

    return network, synthesise


def main(folder: Path) -> None:
    answers = os.fdopen(os.dup(1), "wb", 0)
    os.dup2(2, 1)  # trainers print
    sys.path.insert(0, os.getcwd())
    job = json.loads((folder / "job.json").read_bytes())
    device = job["device"] or ("cuda" if torch.cuda.is_available() else "cpu")
    torch.set_num_threads(job["threads"])
    builders = {"applio": _applio, "rvc": _rvc, "so-vits-svc-fork": _sovits, "ddsp-svc": _ddsp}
    network, synthesise = builders[job["trainer"]](job)
    with np.load(folder / "weights.npz") as stored:
        weights = {name: torch.from_numpy(stored[str(number)]) for number, name in enumerate(job["weights"])}
    # The trainers themselves pass over missing weights, and then make noise.
    lacking = [name for name in network.load_state_dict(weights, strict=False).missing_keys if "enc_q." not in name]
    if lacking:
        raise ValueError(f"The model lacks {len(lacking)} of the generator's weights, such as {lacking[0]}.")
    network.float().eval().to(device)
    speaker = torch.tensor([job["speaker"]], device=device)
    answers.write(b"\n")
    for _ in sys.stdin:
        torch.manual_seed(0)
        with np.load(folder / "features.npz") as stored, torch.no_grad():
            audio = synthesise(speaker, **{name: torch.from_numpy(stored[name])[None].to(device) for name in stored})
        np.save(folder / "audio.npy", audio.flatten().float().cpu().numpy())
        answers.write(b"\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

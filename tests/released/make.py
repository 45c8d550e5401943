"""Writes first.zip. It runs only with the code of commit b6f01d3 first on the path.

Its sound is synthetic and its encoder random, and the network is narrowed so that the archive stays small.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import torch
import transformers

import vcprep
from vcprep.voice import sizes

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "support"))
from signals import phrase, save, talk  # noqa: E402

if __name__ == "__main__":
    sizes.SIZES["small"] = sizes.Size(8, 1, 1, 0.1, 4, 0.25, False)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        torch.manual_seed(0)
        small = {"d_model": 8, "encoder_layers": 3, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
        tokens = {"vocab_size": 4, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
        config = transformers.WhisperConfig(encoder_attention_heads=2, decoder_attention_heads=2, **small, **tokens)
        transformers.WhisperModel(config).save_pretrained(folder / "encoder")
        save(folder / "raw/ann/one.wav", talk(24, 8000, seed=1, hz=220)[0], 8000)
        vcprep.slice(folder / "raw", folder / "out", sample_rate=8000, max_seconds=6)
        vcprep.exclude(folder / "out", [sorted(folder.glob("out/clips/*/*/*.wav"))[1].stem])
        vcprep.tune(folder / "out", preset="cpu")
        stored = json.loads((folder / "out/config.json").read_text("utf-8"))
        stored["train"] |= {"batch_size": 3, "threads": 1}
        (folder / "out/config.json").write_text(json.dumps(stored), "utf-8")
        vcprep.train(folder / "out", encoder=folder / "encoder", max_steps=3)
        vcprep.convert(folder / "out", save(folder / "in.wav", phrase(0.5)), folder / "converted.wav")
        vcprep.doctor(save_machine=folder / "machine.json")
        for spare in ("runs/builtin/samples", "runs/builtin/logs"):
            shutil.rmtree(folder / "out" / spare)
        for spare in ("report.html", "report-reel.wav"):
            (folder / "out" / spare).unlink()
        shutil.make_archive(str(HERE / "first"), "zip", folder)

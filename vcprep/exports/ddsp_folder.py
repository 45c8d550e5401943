"""The folder that DDSP-SVC trains its CombSub model from."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml

from vcprep.audio import wav
from vcprep.dataset.features import save_array
from vcprep.exports.pieces import Exported, Layout, Piece, PieceData
from vcprep.exports.schedule import Schedule
from vcprep.runtime.names import slug
from vcprep.runtime.output_folder import OutputFolder
from vcprep.sizing.cost import Settings

CONFIG, MODEL = "configs/vcprep.yaml", "CombSubSuperFast"
_RATE_HZ, _HOP = 44100, 512
_LOWEST_HZ = 65
_FOLDERS = ("data/train", "data/val")


def _paths(piece: Piece) -> list[str]:
    # The folder's name begins with the speaker's number, counted from 1.
    name = f"{piece.number + 1}_{slug(piece.speaker)}/{piece.name}.wav"
    split = _FOLDERS[piece.validation]
    return [f"{split}/audio/{name}", *(f"{split}/{kind}/{name}.npy" for kind in ("units", "f0", "volume"))]


def _write(paths: Sequence[Path], piece: Piece, data: PieceData) -> None:
    audio = data.audio
    wav.write_pcm16(paths[0], wav.to_pcm16(audio), _RATE_HZ)
    times_s = np.arange(len(audio) // _HOP + 1) * _HOP / _RATE_HZ
    units = data.content[np.minimum(np.rint(times_s * 50).astype(int), len(data.content) - 1)]
    power = np.pad(audio**2, _HOP // 2, mode="reflect")[: len(times_s) * _HOP].reshape(-1, _HOP).mean(1)
    f0_hz = np.maximum(data.pitch_at(times_s)[0], _LOWEST_HZ)
    for path, array in zip(paths[1:], (units, f0_hz, np.sqrt(power)), strict=True):
        save_array(path, array)


LAYOUT = Layout(
    sample_rate=_RATE_HZ,
    longest_s=61.0,
    shortest_s=2.15,  # it skips a clip under 2.1 s
    validates=True,
    folders=_FOLDERS,
    bytes_per_second=360_000,
    paths=_paths,
    write=_write,
)


def write_config(
    output: OutputFolder, name: str, exported: Exported, settings: Settings, schedule: Schedule, *, caches: bool
) -> None:
    """With `caches`, the trainer holds all the data in RAM."""
    config = {
        "data": {"sampling_rate": _RATE_HZ, "block_size": _HOP, "duration": 2, "extensions": ["wav"]}
        | {
            "f0_extractor": "rmvpe",
            "f0_min": _LOWEST_HZ,
            "f0_max": 800,
            "train_path": "data/train",
            "valid_path": "data/val",
        }
        | {"encoder": "contentvec768l12", "encoder_ckpt": "pretrain/contentvec/checkpoint_best_legacy_500.pt"}
        | {
            "encoder_sample_rate": 16000,
            "encoder_hop_size": 320,
            "encoder_out_channels": 768,
            "cnhubertsoft_gate": 10,
        },
        "model": {"type": MODEL, "win_length": 2048, "n_spk": len(exported.speakers)},
        "enhancer": {"type": "nsf-hifigan", "ckpt": "pretrain/nsf_hifigan/model"},
        "loss": {"fft_min": 256, "fft_max": 2048, "n_scale": 4},
        "device": settings.device.partition(":")[0],
        "env": {"expdir": f"exp/{name}", "gpu_id": 0},
        "train": {"batch_size": settings.batch_size, "num_workers": settings.num_workers, "epochs": schedule.epochs}
        | {"cache_all_data": caches, "cache_device": "cpu", "cache_fp16": True}
        | {"interval_log": min(10, schedule.save_steps), "interval_val": schedule.save_steps}
        | {"lr": 0.0005, "weight_decay": 0, "save_opt": True},
    }
    output.write_text(output.path / CONFIG, yaml.safe_dump(config, sort_keys=False))

"""Small stand-ins for the four other trainers: they take the real arguments or config, and write the real file names.

FAKE_MOOD in the environment says how a run goes, and FAKE_MODEL names a file to save as each checkpoint.
"""

import os
import sys

from vcprep.runtime import files

SHARED = """
import json, os, pathlib, shutil, subprocess, sys, time, zipfile
MOOD = os.environ.get("FAKE_MOOD", "fine")

def save(path):
    pathlib.Path(path).parent.mkdir(parents=True, exist_ok=True)
    if "FAKE_MODEL" in os.environ:
        return shutil.copyfile(os.environ["FAKE_MODEL"], path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data.pkl", "")

def begin(batch_size, workers=4):
    print("card", os.environ["CUDA_VISIBLE_DEVICES"], "batch", batch_size, "workers", workers)
    if MOOD == "fail":
        raise KeyError("weights")
    if MOOD == "paging-file" and workers > 1:
        raise OSError("[WinError 1455] Die Auslagerungsdatei ist zu klein")
    if batch_size > 2:
        raise RuntimeError("CUDA out of memory")

def after_save():
    if MOOD == "killed":
        os._exit(9)
    time.sleep({"slow": 60, "steady": 0.4}.get(MOOD, 0))

def go_on_in_a_child():  # whose status is lost
    if not os.environ.get("FAKE_CHILD"):
        subprocess.Popen([sys.executable, *sys.argv], env=dict(os.environ, FAKE_CHILD="1")).wait()
        sys.exit(0)
"""

RVC_PARSER = "import argparse\nparser = argparse.ArgumentParser()\n" + "".join(
    f"parser.add_argument({flag!r}, required={flag not in ('-g', '-pg', '-pd', '-sw')})\n"
    for flag in ("-se", "-te", "-pg", "-pd", "-g", "-bs", "-e", "-sr", "-sw", "-v", "-f0", "-l", "-c")
)
RVC = """
go_on_in_a_child()
given = parser.parse_args()
os.environ["CUDA_VISIBLE_DEVICES"] = (given.g or "0").replace("-", ",")
begin(int(given.bs))
for epoch in range(1, int(given.te) + 1):
    if epoch % int(given.se) == 0:
        save(f"logs/{given.e}/G_2333333.pth")
        save(f"assets/weights/{given.e}_e{epoch}_s0.pth")
    print(f"====> Epoch: {epoch}")
    after_save()
save(f"assets/weights/{given.e}.pth")
"""

_APPLIO_FIRST = "model_name save_every_epoch total_epoch pretrainG pretrainD gpus batch_size sample_rate"
_APPLIO_SWITCHES = "save_only_latest save_every_weights cache_data_in_gpu"
_OVERTRAINING = "overtraining_detector overtraining_threshold"
APPLIO_ARGUMENTS = {
    "3.7.0": f"{_APPLIO_FIRST} {_APPLIO_SWITCHES} cleanup vocoder checkpointing",
    "3.6.4": f"{_APPLIO_FIRST} {_APPLIO_SWITCHES} cleanup vocoder checkpointing",
    "3.6.3": f"{_APPLIO_FIRST} {_APPLIO_SWITCHES} {_OVERTRAINING} cleanup vocoder checkpointing",
    "3.2.8": "model_name save_every_epoch total_epoch pretrainG pretrainD version gpus batch_size sample_rate "
    f"pitch_guidance {_APPLIO_SWITCHES} {_OVERTRAINING} cleanup",
}
APPLIO_BEFORE_3_7 = """
settings, logs, batches = "assets/config.json", "logs", []
assert gpus == "0"
"""
APPLIO_3_7 = """
user_config = os.environ.get("APPLIO_CONFIG_FILE", "the user's own")
settings, logs, batches = user_config, os.environ.get("APPLIO_LOGS_DIR", "the user's own"), [1, 2]
if gpus != "-":
    raise RuntimeError("On a Mac, this would be the GPU")
"""
APPLIO = """
go_on_in_a_child()
assert (cleanup, vocoder, checkpointing, sample_rate) == ("False", "HiFi-GAN", "False", 40000)
assert globals().get("overtraining_detector", "False") == "False"
assert json.loads(pathlib.Path(settings).read_bytes())["precision"] == "fp32"
assert os.path.isfile(f"{logs}/{model_name}/filelist.txt")
begin(batch_size)
for epoch in range(1, total_epoch + 1):
    for batch in batches:
        print(f"{model_name} | epoch={epoch} | step=0 | batch={batch}/2")
    print(f"{model_name} | epoch={epoch} | step=0 | time=12:00:00")
    if epoch % save_every_epoch == 0 or epoch == total_epoch:
        save(f"logs/{model_name}/G_2333333.pth")
        save(f"logs/{model_name}/{model_name}_{epoch}e_0s.pth")
        after_save()
"""

SOVITS = """
assert sys.argv[1:3] + sys.argv[4:5] + sys.argv[6:] == ["train", "-c", "-m", "-nt"]
config, logs = json.loads(pathlib.Path(sys.argv[3]).read_text("ascii")), pathlib.Path(sys.argv[5])
train = config["train"]
assert config["model"]["pretrained"] == "none" and train["ckpt_name_by_step"]
clips = pathlib.Path(config["data"]["training_files"]).read_text("utf-8").split()
assert all(os.path.isfile(clip + ".data.pt") for clip in clips)
begin(train["batch_size"], train["num_workers"])
batches = -(-len(clips) // train["batch_size"])
done = max((int(path.stem[2:]) for path in logs.glob("G_*.pth")), default=0)
for step in range(done + 1, train["epochs"] * batches + 1):
    epoch, batch = divmod(step - 1, batches)
    for redraw in range(3):  # as Rich draws into a Windows pipe
        print(f"Epoch {epoch}/{train['epochs'] - 1} {'-' * batch:9} {batch + 1}/{batches} 0:00:0{redraw}", end="\\r")
    if step % train["eval_interval"] == 0:
        save(logs / f"G_{step}.pth")
        save(logs / f"D_{step}.pth")
        after_save()
    time.sleep(0.3 * (MOOD == "swapping" and train["num_workers"] > 1))
"""

DDSP = """
import yaml
config = yaml.safe_load(pathlib.Path(sys.argv[sys.argv.index("-c") + 1]).read_text("utf-8"))
train = config["train"]
assert (config["model"]["type"], config["device"]) == ("CombSubSuperFast", "cpu")
begin(train["batch_size"], train["num_workers"])
batches = -(-len(list(pathlib.Path(config["data"]["train_path"]).glob("audio/*/*.wav"))) // train["batch_size"])
for step in range(1, train["epochs"] * batches + 1):
    print(f"epoch: 0 | loss: 1.0 | step: {step}")
    if step % train["interval_val"] == 0:
        save(f"{config['env']['expdir']}/model_{step}.pt")
        after_save()
"""


# For every trainer: a buzz at the pitch that it is given, which a second speaker sings an octave higher.
GENERATOR = """
import torch

class Generator(torch.nn.Module):
    def __init__(self, *sizes, **named):
        super().__init__()
        self.emb_g = torch.nn.Embedding(2, 1)
        self.rate, self.hop = (sizes[-1], sizes[-1] // 100) if len(sizes) == 18 else (44100, 512)

    def infer(self, content, lengths=None, coarse=None, f0=None, g=None, **more):
        assert 768 in content.shape and f0.shape[1] in content.shape
        f0 = f0[0].double().repeat_interleave(self.hop) * self.emb_g(g).item()
        phase = 2 * torch.pi * f0.cumsum(0) / self.rate
        return (0.2 * (f0 > 0) * sum(torch.sin(n * phase) / n for n in range(1, 12)))[None, None]

    def forward(self, content, f0, volume, spk_id):
        return self.infer(content, f0=f0[..., 0], g=spk_id - 1)

Synthesizer = SynthesizerTrn = SynthesizerTrnMs768NSFsid = CombSubSuperFast = Generator
"""
_GENERATOR_FILES = {
    "applio": "rvc/lib/algorithm/synthesizers.py",
    "rvc": "infer/lib/infer_pack/models.py",
    "so-vits-svc-fork": "so_vits_svc_fork/modules/synthesizers.py",
    "ddsp-svc": "ddsp/vocoder.py",
}


def save_model(kind, path, octaves=0, **more):
    """Write a model that the fake generator runs, `octaves` above the pitch that it is given."""
    import torch

    weights = {"emb_g.weight": torch.tensor([[1.0], [2.0]]) * 2**octaves, "enc_q.pre.weight": torch.zeros(1)}
    if kind.split()[0] in ("rvc", "applio"):
        weights["enc_p.emb_phone.weight"] = torch.zeros(1)
        stored = {"weight": weights, "config": [*range(17), 40000], "version": "v2", "f0": 1, "sr": 40000}
    else:
        marker = "unit2ctrl.weight" if kind == "ddsp-svc" else "emb_uv.weight"
        stored = {"model": weights | {marker: torch.zeros(1)}, "optimizer": {"state": torch.zeros(1000)}}
    torch.save(stored | more, path)
    return path


def install(kind, folder):
    """Write the trainer `kind` into `folder`. so-vits-svc-fork needs that in PYTHONPATH, and FAKE_PYTHON set."""
    for name, text in (_files(kind) | {_GENERATOR_FILES[kind.split()[0]]: GENERATOR}).items():
        files.write_text(folder / name, text)
        (folder / name).chmod(0o755)


def _files(kind):
    rvc = SHARED + RVC_PARSER + RVC
    match kind.split():
        case ["rvc"]:
            indexer = "import sys; open(f'logs/{sys.argv[1]}/added_1.index', 'w')"
            return {"train/train.py": rvc, "train/utils.py": RVC_PARSER, "train/train_index.py": indexer}
        case ["rvc", "older"]:
            return {"infer/modules/train/train.py": rvc, "infer/lib/train/utils.py": RVC_PARSER}
        case ["applio", version]:
            numbers = ("save_every_epoch", "total_epoch", "batch_size", "sample_rate", "overtraining_threshold")
            reading = "".join(
                f"{name} = {'int' if name in numbers else 'str'}(sys.argv[{position}])\n"
                for position, name in enumerate(APPLIO_ARGUMENTS[version].split(), 1)
            )
            reading += APPLIO_3_7 if version == "3.7.0" else APPLIO_BEFORE_3_7
            indexer = "import sys; open(sys.argv[1] + '/me.index', 'w')"
            return {"rvc/train/train.py": SHARED + reading + APPLIO, "rvc/train/process/extract_index.py": indexer}
        case ["so-vits-svc-fork"]:
            program = {"svc": '#!/bin/sh\nexec "$FAKE_PYTHON" -m so_vits_svc_fork.train "$@"\n'}
            if sys.platform == "win32":
                program = {"svc.cmd": f'@"%FAKE_PYTHON%" -m so_vits_svc_fork.train %*{os.linesep}'}
            package = {"__init__.py": "", "dataset.py": "SUFFIX = '.data.pt'", "train.py": SHARED + SOVITS}
            return program | {f"so_vits_svc_fork/{name}": text for name, text in package.items()}
        case ["ddsp-svc"]:
            return {"train.py": SHARED + DDSP}
    raise ValueError(kind)

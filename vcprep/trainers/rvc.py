"""RVC WebUI, in its current layout and in the older one that most bundles have."""

import re
from dataclasses import replace
from pathlib import Path

from vcprep.errors import VcprepError
from vcprep.exports.instructions import Reader
from vcprep.exports.pieces import Layout
from vcprep.exports.schedule import Schedule
from vcprep.models.hub import EncoderSource, asks_for_normalizing
from vcprep.runtime import files
from vcprep.runtime.machine.cards import number_of
from vcprep.runtime.machine.limits import usable_cores
from vcprep.sizing.cost import Settings
from vcprep.trainers.base import Checkpoint
from vcprep.trainers.compatibility import check_dependencies, flags, unknown_version
from vcprep.trainers.locate import Install, find_checkout
from vcprep.trainers.program import Job, contentvec, gpu_environment
from vcprep.trainers.recipe import CONTENTVEC_BYTES, Recipe, Source, on_hub
from vcprep.trainers.rvc_family import PACKAGES, PRETRAINED, PRETRAINED_BYTES, Variant, interpreter, run_index_script

_CURRENT, _OLDER = "train/train.py", "infer/modules/train/train.py"
_OLDEST = "train_nsf_sim_cache_sid_load_pretrain.py"  # found only so that it can be refused by name
_PARSERS = {_CURRENT: "train/utils.py", _OLDER: "infer/lib/train/utils.py"}
_FLAGS = {"-e", "-sr", "-f0", "-v", "-bs", "-te", "-se", "-l", "-c", "-sw", "-g", "-pg", "-pd"}
_SUPPORTED = "RVC 2.2.231006 (RVC1006) or 2.3.260718"


def _locate(path: Path | None, python: str | None) -> Install:
    found = find_checkout("RVC", path, python, (_OLDER, _CURRENT, _OLDEST), ("rvc", "retrieval-based"))
    if (found.folder.parent / "core.py").exists():  # Applio has an rvc/train/train.py too
        raise VcprepError(
            f"{found.folder.parent} is Applio. Use --trainer applio, or give RVC's folder with --trainer-path."
        )
    return found


def _is_older(job: Job) -> bool:
    try:
        return (job.work_folder / _OLDER).is_file()
    except VcprepError:  # tuning needs no install
        return False


def _layout(job: Job) -> Layout:
    return _VARIANT.layout(job, fills_gaps=not _is_older(job))  # each as its own pitch tracker leaves them


def _check_install(job: Job) -> None:
    folder, entry = job.install.folder, job.install.entry
    if entry == _OLDEST:
        raise unknown_version("RVC", folder, "it is from before October 2023", _SUPPORTED)
    taken = flags(folder / _PARSERS[entry])
    if missing := _FLAGS - taken.keys():
        raise unknown_version("RVC", folder, f"its {entry} does not take {' '.join(sorted(missing))}", _SUPPORTED)
    if unknown := [flag for flag, required in taken.items() if required and flag not in _FLAGS]:
        raise unknown_version("RVC", folder, f"its {entry} also needs {' '.join(unknown)}", _SUPPORTED)
    if _is_older(job):
        check_dependencies(job.name, job.install, plots="infer/lib/train/utils.py", torchaudio=False)
    _VARIANT.check_weights(job)


def _environment(job: Job, settings: Settings) -> dict[str, str]:
    """Select the GPU by number: RVC turns every "-" in -g into ",", which would ruin a UUID."""
    card = gpu_environment(job, settings)["CUDA_VISIBLE_DEVICES"]
    if "-" not in card:
        return {"CUDA_VISIBLE_DEVICES": card}
    if (number := number_of(card)) is None:
        raise VcprepError(
            f"RVC can choose a card only by its number, and `nvidia-smi -L` gives {card} none of its own. "
            "Ask for a whole card, or use --trainer applio, which makes the same kind of model."
        )
    return {"CUDA_VISIBLE_DEVICES": str(number), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}


def _encoder(job: Job) -> EncoderSource:
    source = contentvec(job)
    is_own = source.folder == job.bundled_encoder
    return replace(source, normalize=is_own and asks_for_normalizing(source.folder))


def _configure(job: Job, settings: Settings, schedule: Schedule) -> list[str]:
    _VARIANT.write_config(job, settings, f"mute{_VARIANT.rate(job)}.wav", {})
    # Without this folder its last save fails, with status 0.
    (job.work_folder / "assets/weights").mkdir(parents=True, exist_ok=True)
    if job.destination:  # an empty folder is lost in a zip
        files.write_text(job.destination / "assets/weights/vcprep.txt", "RVC saves its models in this folder.\n")
    return _command(job, settings, schedule, older=_is_older(job))


def _command(job: Job, settings: Settings, schedule: Schedule, *, older: bool) -> list[str]:
    generator, discriminator = _VARIANT.weights(job)
    return [
        interpreter(job),
        *([_OLDER] if older else ["-m", "train.train"]),  # as a script, it has a circular import
        *("-e", job.model_name, "-sr", _VARIANT.rate(job), "-f0", "1", "-v", "v2", "-bs", str(settings.batch_size)),
        *("-te", str(schedule.epochs), "-se", str(schedule.save_epochs), "-l", "1", "-c", "0", "-sw", "1"),
        *([] if job.destination else ["-g", _environment(job, settings)["CUDA_VISIBLE_DEVICES"]]),
        *(["-pg", generator, "-pd", discriminator] if generator else []),
    ]


def _instructions(job: Job, reader: Reader, settings: Settings, schedule: Schedule) -> list[str]:
    commands = {
        'RVC 2.3, which has a folder called "train"': _command(job, settings, schedule, older=False),
        "RVC 2.2 (RVC1006), which has not": _command(job, settings, schedule, older=True),
    }
    return [
        f"Install {_SUPPORTED} on the computer that will train, with its pretrained models.",
        reader.copy_into("RVC", "logs and assets", "its own assets"),
        reader.open_terminal("RVC's folder"),
        *_VARIANT.training_steps(job, reader, commands, reader.python("runtime"), schedule),
        f"Your model is {reader.path(f'assets/weights/{job.model_name}.pth')}. For its index, enter the name "
        'in the training tab of RVC\'s web page, and press "Train feature index".',
    ]


def _parse_step(line: str, schedule: Schedule) -> int | None:
    found = re.search(r"====> \D*(\d+)", line)  # the word for epoch is translated
    return int(found[1]) * schedule.steps_per_epoch if found else None


def _checkpoints_of(job: Job, name: str) -> list[Checkpoint]:
    """List the saved models. The final one has no epoch in its name. With no G to resume from, all are step 0."""
    paths, pattern = list((job.work_folder / "assets/weights").glob("*.pth")), rf"{re.escape(name)}_e(\d+)_s(\d+)"
    found = [
        Checkpoint(path, int(match[2]), int(match[1])) for path in paths if (match := re.fullmatch(pattern, path.stem))
    ]
    last = max(found, key=lambda each: each.epoch or 0, default=Checkpoint(Path(), 0))
    found += [last._replace(path=path) for path in paths if path.stem == name]
    can_go_on = any((job.work_folder / "logs" / name).glob("G_*.pth"))
    return found if can_go_on else [Checkpoint(each.path, 0) for each in found]


def _build_index(job: Job) -> Path | None:
    if _is_older(job):
        job.context.say(
            'This older RVC builds its retrieval index only in its web UI: press "Train feature index" there.'
        )
        return None
    arguments = ["-m", "train.train_index", job.model_name, "v2", "assets/indices", str(usable_cores())]
    return run_index_script(job, arguments, "added_*.index")


_VARIANT = Variant(
    name="rvc",
    folders=("0_gt_wavs", "3_feature768", "2a_f0", "2b-f0nsf"),
    precisions=("fp32", "fp16"),
    gpu_kinds=("cuda",),  # the older one asks whether MPS is there, and then leaves its model on the CPU
    shortest_used_s=0.76,
    rate_key="sampling_rate",
    weights_pattern="assets/pretrained_v2/f0{net}{rate}.pth",
    checkpoints_of=_checkpoints_of,
)
_WEIGHTS = (
    *(f"pretrained_v2/{name}" for name in PRETRAINED),
    *(f"hubert_base/{name}" for name in ("config.json", "preprocessor_config.json", "pytorch_model.bin")),
)
_RECIPE = Recipe(
    title="RVC 2.3",
    licence="MIT",
    source=Source(
        "RVC-Project/Retrieval-based-Voice-Conversion-WebUI",
        "4338f12c3c28c80b3ac015e2d0df66c41592746d",
        "67a1d4110614804549c492ba77b468d3211f5fccf06940d1a40517fe71e8f5c8",
    ),
    packages=(*PACKAGES, "numpy==1.26.4", "scipy==1.17.1"),
    packages_bytes=0.6 * files.GB,
    weights={f"assets/{path}": on_hub("lj1995/VoiceConversionWebUI", path) for path in _WEIGHTS},
    weights_bytes=PRETRAINED_BYTES + CONTENTVEC_BYTES,
)
PROGRAM = _VARIANT.program()(
    recipe=_RECIPE,
    bundled_encoder="assets/hubert_base",
    locate=_locate,
    check_install=_check_install,
    layout=_layout,
    encoder=_encoder,
    fills_gaps=lambda job: not _is_older(job),
    configure=_configure,
    instructions=_instructions,
    environment=_environment,
    parse_step=_parse_step,
    # It exits with 0 when its child process dies. Only the finished model has no epoch in its name.
    is_finished=lambda job, checkpoint, schedule: checkpoint.path.stem == job.model_name,
    build_index=_build_index,
)

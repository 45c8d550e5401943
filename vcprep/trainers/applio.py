"""Finding and starting Applio."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from vcprep.errors import VcprepError
from vcprep.exports.instructions import Reader
from vcprep.exports.rvc_folder import write_shared
from vcprep.exports.schedule import Schedule
from vcprep.runtime import files
from vcprep.sizing.cost import Cost, Settings
from vcprep.trainers.base import Checkpoint
from vcprep.trainers.compatibility import check_dependencies, positional_arguments, source_of, unknown_version
from vcprep.trainers.locate import find_checkout
from vcprep.trainers.program import Job, gpu_environment
from vcprep.trainers.recipe import CONTENTVEC_BYTES, Recipe, Source, on_hub
from vcprep.trainers.rvc_family import PACKAGES, PRETRAINED, PRETRAINED_BYTES, Variant, interpreter, run_index_script

_ENTRY = "rvc/train/train.py"
_INDEXER = "rvc/train/process/extract_index.py"
_SETTINGS = "applio-settings.json"  # in the model's folder, in place of the user's own
_FEWEST_BATCHES = 3
# Its arguments go by position. These are the names that its script gives them.
_FIRST = (
    *("model_name", "save_every_epoch", "total_epoch", "pretrainG", "pretrainD", "gpus", "batch_size", "sample_rate"),
    *("save_only_latest", "save_every_weights", "cache_data_in_gpu"),
)
_LAST = ("cleanup", "vocoder", "checkpointing")
_NEWEST = (*_FIRST, *_LAST)
_VERSIONS = {
    _NEWEST: "Applio 3.6.4 to 3.7.0",
    (*_FIRST, "overtraining_detector", "overtraining_threshold", *_LAST): "Applio 3.2.9 to 3.6.3",
}
_SUPPORTED = "Applio 3.2.9 to 3.7.0"


def _check_install(job: Job) -> None:
    if (taken := positional_arguments(job.work_folder / _ENTRY)) not in _VERSIONS:
        unknown = [name for name in taken if name and not any(name in names for names in _VERSIONS)]
        difference = f"also takes {', '.join(unknown)}" if unknown else "takes its arguments in another way"
        raise unknown_version("Applio", job.work_folder, f"its {_ENTRY} {difference}", _SUPPORTED)
    check_dependencies(job.name, job.install, torchaudio=True)
    _VARIANT.check_weights(job)


def _script_has(job: Job, code: str) -> bool:
    return code in source_of(job.work_folder / _ENTRY)


def _can_be_kept_on_the_cpu(job: Job) -> bool:
    return _script_has(job, 'gpus != "-"')


def _cost(job: Job) -> Cost:
    cost = _VARIANT.cost(job)
    with suppress(VcprepError):  # tuning needs no install
        if (script := source_of(job.work_folder / _ENTRY)) and '"precision"' not in script:
            return replace(cost, precisions=("fp32",))  # 3.2.9 has no other
    return cost


def _effective_settings(job: Job, settings: Settings) -> Settings:
    is_mac = (torch := job.planned_machine.torch) and torch.backend == "mps"
    if settings.device == "cpu" and is_mac and not _can_be_kept_on_the_cpu(job):
        job.context.warn("This Applio cannot be kept off Apple's GPU, so it trains there.")
        settings = replace(settings, device="mps")
    return settings


def _configure(job: Job, settings: Settings, schedule: Schedule) -> list[str]:
    if schedule.steps_per_epoch < _FEWEST_BATCHES:
        raise VcprepError(
            f"Applio stops unless an epoch has {_FEWEST_BATCHES} batches, and {len(job.exported.pieces)} clips in "
            f"batches of {settings.batch_size} give {schedule.steps_per_epoch}. Lower --batch-size, "
            "or add recordings."
        )
    _VARIANT.write_config(job, settings, f"mute{_VARIANT.layout(job).sample_rate}.wav", {"text_enc_hidden_dim": 768})
    seconds = sum(piece.seconds for piece in job.exported.pieces)
    clock = f"{seconds // 3600:02.0f}:{seconds // 60 % 60:02.0f}:{int(seconds % 60):02}"
    info = {"embedder_model": "contentvec", "speakers_id": len(job.exported.speakers)}
    write_shared(job.output, "model_info.json", info | {"total_dataset_duration": clock, "total_seconds": seconds})
    write_shared(job.output, _SETTINGS, {"precision": settings.precision})
    taken = positional_arguments(job.work_folder / _ENTRY)  # an export for elsewhere has no script to read
    return _command(job, taken if taken in _VERSIONS else _NEWEST, settings, schedule)


def _variables(job: Job) -> dict[str, str]:
    """Return the variables that keep Applio 3.7 from using the user's own precision and models folder."""
    return {"APPLIO_LOGS_DIR": "logs", "APPLIO_CONFIG_FILE": f"logs/{job.model_name}/{_SETTINGS}"}


def _environment(job: Job, settings: Settings) -> dict[str, str]:
    paths = {name: str(job.work_folder / path) for name, path in _variables(job).items()}
    return gpu_environment(job, settings) | paths


@contextmanager
def _launching(job: Job, settings: Settings) -> Iterator[None]:
    """Set the precision in the installation's config during the run. Before 3.7, the last save also needs that file."""
    if _script_has(job, "user_config"):
        yield
        return
    path, template = (job.work_folder / "assets" / name for name in ("config.json", "config_template.json"))
    existed = path.exists()
    before = files.read_json(path if existed else template) if existed or template.exists() else {}
    files.write_json(path, before | {"precision": settings.precision})
    try:
        yield
    finally:
        if existed and "precision" in before:
            files.write_json(path, files.read_json(path) | {"precision": before["precision"]})


def _command(job: Job, names: tuple[str, ...], settings: Settings, schedule: Schedule) -> list[str]:
    generator, discriminator = _VARIANT.weights(job)
    values = {
        "model_name": job.model_name,
        "save_every_epoch": schedule.save_epochs,
        "total_epoch": schedule.epochs,
        "pretrainG": generator,
        "pretrainD": discriminator,
        "gpus": "-" if settings.device == "cpu" and _can_be_kept_on_the_cpu(job) else 0,
        "batch_size": settings.batch_size,
        "sample_rate": _VARIANT.layout(job).sample_rate,
        "save_only_latest": True,
        "save_every_weights": True,
        "cache_data_in_gpu": False,
        "overtraining_detector": False,
        "overtraining_threshold": 50,  # unused, but it must be a number
        "cleanup": False,  # it would delete the checkpoints
        "vocoder": "HiFi-GAN",
        "checkpointing": False,
    }
    return [interpreter(job), _ENTRY, *(str(values[name]) for name in names)]


def _instructions(job: Job, reader: Reader, settings: Settings, schedule: Schedule) -> list[str]:
    commands = {versions: _command(job, names, settings, schedule) for names, versions in _VERSIONS.items()}
    python, folder = reader.python("env"), f"logs/{job.model_name}"
    setting = "set" if reader.os == "windows" else "export"
    return [
        f"Install {_SUPPORTED} on the computer that will train. Start it once and close it again:\n"
        "that fetches its pretrained models, and makes a file without which its last save fails.",
        reader.copy_into("Applio", "logs", "core.py"),
        reader.open_terminal("Applio's folder")
        + "\nPaste these two lines, which show Applio 3.7 where the export is, and in what precision to train."
        + "".join(reader.command([setting, f"{name}={path}"]) for name, path in _variables(job).items()),
        *_VARIANT.training_steps(job, reader, commands, python, schedule),
        "Then paste this line, to make the index." + reader.command([python, _INDEXER, folder, "Auto"]),
        f"Your model is {job.model_name}_{schedule.epochs}e_....pth in {reader.path(folder)}, "
        "with the .index file beside it.",
    ]


def _parse_step(line: str, schedule: Schedule) -> int | None:
    """Read the step from a log line. One with no batch number marks the end of its epoch."""
    if not (found := re.search(r"\| epoch=(\d+) \|(?:.* batch=(\d+)/([1-9]\d*))?", line)):
        return None
    epoch, batch, batches = map(int, found.groups("1"))
    return (epoch - 1) * schedule.steps_per_epoch + batch * schedule.steps_per_epoch // batches


def _checkpoints_of(job: Job, name: str) -> list[Checkpoint]:
    paths = (job.work_folder / "logs" / name).glob(f"{name}_*e_*s.pth")
    matches = [(path, re.search(r"_(\d+)e_(\d+)s$", path.stem)) for path in paths]
    return [Checkpoint(path, int(each[2]), int(each[1])) if each else Checkpoint(path, 0) for path, each in matches]


_VARIANT = Variant(
    name="applio",
    folders=("sliced_audios", "extracted", "f0", "f0_voiced"),
    precisions=("fp32", "fp16", "bf16"),
    gpu_kinds=("cuda", "mps"),
    shortest_used_s=0.39,
    rate_key="sample_rate",
    weights_pattern="rvc/models/pretraineds/hifi-gan/f0{net}{rate}.pth",
    checkpoints_of=_checkpoints_of,
)
_ENCODER = "rvc/models/embedders/contentvec"
_RECIPE = Recipe(
    title="Applio 3.6.4",
    licence="MIT, with the terms of use in its TERMS_OF_USE.md",
    source=Source(
        "IAHispano/Applio",
        "da174445ec98d15d006175ac99db3879bd3a73d1",
        "6daf75bce5a93b2eb01944f0cf2f0ea3b8ffe9411589e2f513361fb2408d2e23",
        left_out=("logs/reference/",),  # only for a sound in TensorBoard
    ),
    packages=(*PACKAGES, "numpy==2.4.6", "scipy==1.18.0"),
    packages_bytes=0.6 * files.GB,
    weights={
        f"{folder}/{name}": on_hub("IAHispano/Applio", f"Resources/{theirs}/{name}")
        for folder, theirs, names in (
            ("rvc/models/pretraineds/hifi-gan", "pretrained_v2", PRETRAINED),
            (_ENCODER, "embedders/contentvec", ("config.json", "pytorch_model.bin")),
        )
        for name in names
    },
    weights_bytes=PRETRAINED_BYTES + CONTENTVEC_BYTES,
    leftovers=("assets/config.json", "logs/mute/*/*.spec.pt"),
)
PROGRAM = _VARIANT.program()(
    recipe=_RECIPE,
    bundled_encoder=_ENCODER,
    locate=lambda path, python: find_checkout("Applio", path, python, (_ENTRY,), ("applio",)),
    check_install=_check_install,
    cost=_cost,
    effective_settings=_effective_settings,
    configure=_configure,
    instructions=_instructions,
    environment=_environment,
    launching=_launching,
    parse_step=_parse_step,
    # It exits with 0 when its child process dies. It always saves the last epoch.
    is_finished=lambda job, checkpoint, schedule: checkpoint.step >= schedule.steps,
    build_index=lambda job: run_index_script(job, [_INDEXER, f"logs/{job.model_name}", "Auto"], "*.index"),
)

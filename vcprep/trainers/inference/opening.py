"""Open what a user gives as a model: a dataset, a model file or a pack."""

import shutil
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path, PurePosixPath

from vcprep import trainers
from vcprep.conversion.converter import Model
from vcprep.dataset.folder import Dataset, is_dataset
from vcprep.dataset.journal import parse
from vcprep.errors import UsageError, VcprepError
from vcprep.exports.contentvec import find_contentvec
from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.trainers import places
from vcprep.trainers.base import TrainOptions
from vcprep.trainers.builtin_model import BuiltinModel
from vcprep.trainers.inference import runs
from vcprep.trainers.inference.model import Card, ExternalModel, Speaker
from vcprep.trainers.locate import Install
from vcprep.trainers.model_files import FORMATS, read_model

CARD, CARD_FORMAT = "vcprep.json", 1
_PICKLES = (".pth", ".pt")
_MODELS = (*_PICKLES, ".safetensors")


def open_model(
    context: Context,
    given: Path,
    scratch: Path,
    trainer: str | None,
    step: int | None,
    options: TrainOptions,
    device: str | None,
) -> Model:
    """A pack is unpacked into `scratch`, which must last until the model has been loaded."""
    if trainer not in (None, trainers.BUILTIN):
        trainers.program_called(str(trainer))
    if given.is_dir() and is_dataset(given):
        return _open_run(context, Dataset(given), trainer, step, options, device)
    if step is not None:
        raise UsageError(f"--checkpoint chooses among a dataset's checkpoints, and {given} is no dataset.")
    path = _unpack(given, scratch) if given.is_file() and given.suffix.lower() == ".zip" else given
    if path.is_file() and path.suffix.lower() in _PICKLES:
        return _open_file(context, path, trainer, options, device)
    if trainer not in (None, trainers.BUILTIN) and path.exists():
        raise UsageError(f"{given} is not a model of {trainer}'s. Leave --trainer out.")
    return BuiltinModel(path, device)


def _open_run(
    context: Context, dataset: Dataset, trainer: str | None, step: int | None, options: TrainOptions, device: str | None
) -> Model:
    if (trainer := trainer or runs.last_trainer(dataset)) == trainers.BUILTIN:
        return BuiltinModel(runs.builtin_file(dataset, step), device)
    job = runs.trained_job(context, dataset, trainer, options)
    checkpoint = runs.checkpoint_of(job, step)
    context.say(f"Using {trainer}'s model from step {checkpoint.step:,}.")
    return runs.model_of(job, checkpoint.path, device)


def _open_file(
    context: Context, path: Path, trainer: str | None, options: TrainOptions, device: str | None
) -> ExternalModel:
    kind, generator = read_model(path)
    able = kind.trainers if generator.config.get("vocoder", "HiFi-GAN") == "HiFi-GAN" else ("applio",)
    if trainer and trainer not in able:
        raise UsageError(f"{path.name} is a model for {' or '.join(able)}, not for {trainer}. Leave --trainer out.")
    numbers = generator.speakers or {path.stem: 0}
    card = _card_beside(path) or Card(trainer=able[0], speakers={name: Speaker(n) for name, n in numbers.items()})
    name, install = _any_install([trainer] if trainer else sorted(able, key=lambda n: n != card.trainer), options)
    own = trainers.program_called(name).own_encoder(install.folder)
    indexes = [each for each in path.parent.glob("*.index") if not each.name.startswith("trained_")]
    if len(list(path.parent.glob("*.pth"))) > 1 or len(indexes) > 1:  # among other models, the names must agree
        indexes = [each for each in indexes if each.stem == path.stem or path.stem.startswith(f"{each.stem}_")]
    if index := indexes[0] if indexes and not kind.config_name else None:
        context.say(f"Using the index {index.name}.")
    return ExternalModel(
        file=path,
        kind=kind,
        generator=generator,
        card=replace(card, trainer=name),
        index=index,
        install=install,
        find_encoder=lambda context, encoder: find_contentvec(context, name, encoder, own),
        device=device,
    )


def _card_beside(model: Path) -> Card | None:
    if not (path := model.with_name(CARD)).is_file() or (stored := files.read_json(path)).get("model") != model.name:
        return None
    files.check_format(path, stored.get("format"), CARD_FORMAT)
    try:
        card = parse(files.json_document(stored), Card)
    except ValueError as error:
        raise VcprepError(f"The pack's {CARD} is damaged ({error}). Copy the pack again.") from None
    return card if card.speakers else None


def _any_install(names: list[str], options: TrainOptions) -> tuple[str, Install]:
    """Find the first of these trainers that is on this computer."""
    errors = []
    for name in names:
        try:
            return name, places.find(trainers.program_called(name).locate, name, options, places.last_used(name))
        except VcprepError as error:
            errors.append(error)
    raise errors[0]


def _unpack(pack: Path, folder: Path) -> Path:
    """Take a zip's model, and what goes with it, out of whichever folders they are in. Return the model's path."""
    companions = {CARD, *(kind.config_name for kind in FORMATS)}
    try:
        with zipfile.ZipFile(pack) as archive:
            named = [(PurePosixPath(each.filename.replace("\\", "/")), each) for each in archive.infolist()]
            named = [(path, each) for path, each in named if not (each.is_dir() or path.name.startswith("._"))]
            models = [path for path, _ in named if path.suffix.lower() in _MODELS and not path.name.startswith("D_")]
            if len(models) != 1:
                remedy = "Unpack it, and give the one that you want." if models else "Check that it is a voice's pack."
                raise VcprepError(f"{pack} holds {len(models) or 'no'} models. {remedy}")
            wanted = [(p, each) for p, each in named if p in models or p.suffix == ".index" or p.name in companions]
            files.require_space(folder, sum(each.file_size for _, each in wanted), f"Unpacking {pack.name}")
            for path, member in wanted:
                with archive.open(member) as source, files.atomic_write(folder / _plain(path)) as target:
                    shutil.copyfileobj(source, target)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:  # the last, for a password or a method
        raise VcprepError(f"{pack} cannot be unpacked ({error}). Copy it again, or unpack it yourself.") from None
    return folder / _plain(models[0])


def _plain(path: PurePosixPath) -> str:
    return path.name.replace(":", "-")  # to Windows, that would name a drive

"""`pack`."""

import threading
import zipfile
from dataclasses import asdict, dataclass
from importlib import resources
from pathlib import Path

from vcprep import trainers
from vcprep.audio import wav
from vcprep.conversion.converter import RATE_HZ
from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset, find_dataset
from vcprep.errors import UsageError
from vcprep.pipeline.conversion import convert
from vcprep.pipeline.session import begin
from vcprep.runtime import StrPath, files, temporary, wording
from vcprep.runtime.context import Context
from vcprep.runtime.events import Listener, Progress
from vcprep.runtime.names import slug
from vcprep.runtime.output_folder import set_aside
from vcprep.trainers import packing, places
from vcprep.trainers.base import TrainOptions
from vcprep.trainers.builtin_model import BuiltinModel
from vcprep.trainers.inference import runs
from vcprep.trainers.inference.model import Card
from vcprep.trainers.inference.opening import CARD, CARD_FORMAT
from vcprep.trainers.model_files import RVC
from vcprep.trainers.scores import read_scores
from vcprep.voice.model.archive import read_metadata

_SAMPLE_S = 6
_NO_CONSENT = "Not stated. Ask the person whose voice this is before you use it."
HOW_TO_USE = {
    trainers.BUILTIN: "Only vcprep converts with it.",
    "so-vits-svc-fork": "For so-vits-svc-fork, give the .pth and config.json.",
    "ddsp-svc": "For DDSP-SVC, keep config.yaml beside the .pt.",
    **dict.fromkeys(RVC.trainers, "In Applio, RVC or w-okada's voice changer, load the .pth and the .index."),
}


@dataclass(frozen=True, kw_only=True)
class PackResult:
    path: str
    bytes: int
    trainer: str
    step: int
    files: list[str]
    card: str

    def __str__(self) -> str:
        return f"{self.card}\nPack: {self.path} ({wording.size(self.bytes)}: {', '.join(self.files)})"


@dataclass(frozen=True, kw_only=True)
class _PackCard(Card):
    format: int = CARD_FORMAT
    model: str
    step: int
    sample_rate: int
    scores: dict[str, float]
    consent: str
    for_testing: bool


def pack(
    dataset: StrPath | None = None,
    output: StrPath | None = None,
    *,
    trainer: str | None = None,
    checkpoint: int | None = None,
    trainer_path: StrPath | None = None,
    trainer_python: StrPath | None = None,
    consent: str | None = None,
    encoder: StrPath | None = None,
    device: str | None = None,
    on_event: Listener | None = None,
    cancel: threading.Event | None = None,
) -> PackResult:
    """Write a zip to share: the dataset's chosen model, with a sample and a card that has the line `consent`."""
    context = begin(on_event, cancel, device=device, jobs=1)
    if output and (Path(output).suffix.lower() != ".zip" or Path(output).is_dir()):
        raise UsageError(f"A pack is a file whose name ends in .zip, and {output} is not. Change the name after -o.")
    opened = Dataset(find_dataset(dataset))
    trainer = trainer or runs.last_trainer(opened)
    target = Path(output) if output else opened.root / "exports" / f"{slug(opened.root.name) or 'voice'}.zip"
    name = (slug(target.stem, 60) or "voice").replace(
        "trained", "Trained"
    )  # RVC and Applio rewrite that word in a path
    options = TrainOptions(trainer_path=trainer_path, trainer_python=trainer_python, encoder=encoder)
    with temporary.scratch_folder() as scratch:
        folder = scratch / "pack"
        card, options = _write_model(
            context, opened, trainer, checkpoint, options, folder, name, consent or _NO_CONSENT
        )
        files.write_json(folder / CARD, asdict(card))
        files.write_text(folder / "README.txt", text := _card_text(name, card))
        _write_sample(context, card, folder, options, device)
        paths = sorted(folder.iterdir())
        files.require_space(target.parent, sum(path.stat().st_size for path in paths), "The pack")
        if not output and target.exists():
            context.say(f"The earlier {target.name} is now {set_aside(target).name}.")
        with files.atomic_write(target, durable=True) as file, zipfile.ZipFile(file, "w") as archive:
            for path in paths:  # stored as they are, since weights hardly compress
                archive.writestr(zipfile.ZipInfo(path.name), path.read_bytes())
    names, size = [path.name for path in paths], target.stat().st_size
    return PackResult(path=str(target), bytes=size, trainer=trainer, step=card.step, files=names, card=text)


def _write_model(
    context: Context,
    dataset: Dataset,
    trainer: str,
    step: int | None,
    options: TrainOptions,
    folder: Path,
    name: str,
    consent: str,
) -> tuple[_PackCard, TrainOptions]:
    """Write the model and any index. Return its card, and the options that find its trainer and its encoder."""
    if trainer == trainers.BUILTIN:
        about = read_metadata(source := BuiltinModel(runs.builtin_file(dataset, step), None).file)
        path, clips = packing.write_builtin(source, folder, name), kept_clips(dataset)
        speakers = {
            who: runs.describe_speaker(dataset, [clip for clip in clips if clip.speaker == who], number)
            for number, who in enumerate(about.speakers)
        }
        card, step, rate, for_testing = Card(trainer=trainer, speakers=speakers), about.step, RATE_HZ, False
        options = TrainOptions(encoder=options.encoder or about.encoder)
    else:
        job = runs.trained_job(context, dataset, trainer, options)
        chosen = runs.checkpoint_of(job, step)
        model = runs.model_of(job, chosen.path, None)
        path = packing.write_external(model, folder, name)
        if model.kind is RVC:
            packing.write_index(context, job, path.with_suffix(".index"))
        card, step, rate, for_testing = (
            model.card,
            chosen.step,
            model.generator.sample_rate,
            bool(job.substitute_encoder),
        )
        use = places.use_of(job.install, job.options.encoder_name)
        options = TrainOptions(trainer_path=use.path, trainer_python=use.python, encoder=use.encoder)
    found = (each.scores for each in read_scores(dataset.run_folder(trainer)).scored if each.step == step)
    scores = {"score": scored.total, **asdict(scored)} if (scored := next(found, None)) else {}
    return _PackCard(
        **vars(card),
        model=path.name,
        step=step,
        sample_rate=rate,
        scores=scores,
        consent=consent,
        for_testing=for_testing,
    ), options


def _write_sample(context: Context, card: _PackCard, folder: Path, options: TrainOptions, device: str | None) -> None:
    """Convert the demo's synthetic speech with the packed files themselves, which shows that they work."""
    with resources.as_file(resources.files("vcprep") / "demo.opus") as demo:
        speech, rate = wav.read_mono(demo)
    wav.write_pcm16(source := folder.parent / "speech.wav", wav.to_pcm16(speech[: _SAMPLE_S * rate]), rate)
    convert(
        folder / card.model,
        source,
        folder / "sample.wav",
        trainer=card.trainer,
        trainer_path=options.trainer_path,
        trainer_python=options.trainer_python,
        speaker=next(iter(card.speakers)),
        encoder=options.encoder,
        device=device,
        on_event=lambda event: isinstance(event, Progress) and context.on_event(event),
        cancel=context.cancel,
    )


def _card_text(name: str, card: _PackCard) -> str:
    lines = [f"{name}: a voice trained with {card.trainer} for {wording.count(card.step, 'step')}."]
    lines += ["FOR TESTING ONLY: it was trained with a stand-in for ContentVec."] if card.for_testing else []
    for who, speaker in card.speakers.items():
        pitch = f", pitch {speaker.low_hz:.0f} to {speaker.high_hz:.0f} Hz" if speaker.median_hz else ""
        pitch += f", usually {speaker.median_hz:.0f} Hz" if pitch else ""
        lines.append(f"Speaker {speaker.number}, {who}: {speaker.minutes:g} minutes of audio{pitch}")
    scores = ", ".join(f"{what} {value:.2f}" for what, value in card.scores.items())
    return "\n".join(
        [
            *lines,
            f"Sample rate: {card.sample_rate} Hz",
            f"Scores, from 0 to 1: {scores}" if scores else "Scores: none yet; `vcprep compare` makes them.",
            f"Consent: {card.consent}",
            "sample.wav is synthetic speech turned into this voice.",
            f"{HOW_TO_USE[card.trainer]} With vcprep: vcprep convert PACK.zip RECORDING -o converted.wav\n",
        ]
    )

"""Before a dataset feeds a trainer: keep one person for each speaker, and say what that left out."""

from pathlib import Path

from vcprep.dataset import locks
from vcprep.dataset.decisions import verdicts
from vcprep.dataset.folder import Dataset, find_dataset
from vcprep.dataset.records import AUTO
from vcprep.pipeline.clips import apply_voice, has_speaker_models
from vcprep.pipeline.curation import exclude_by_flags, review
from vcprep.pipeline.session import reviewing
from vcprep.runtime import StrPath, wording
from vcprep.runtime.context import Context
from vcprep.runtime.questions import Candidate, VoiceChoiceError
from vcprep.stages.diarize.records import read_roster
from vcprep.stages.quality.flags import read_survey
from vcprep.stages.report.verdict import Verdict
from vcprep.stages.slicing.origin import named_raw
from vcprep.stages.slicing.summary import summarise


def choose_voice(context: Context, given: StrPath | None, voice: StrPath | None) -> None:
    """Apply `voice`, or `--voice auto` if the user has never chosen. Fails where no one clearly speaks most."""
    dataset = Dataset(root := find_dataset(given))
    is_due = dataset.choices.selection and not (dataset.settings.voice and dataset.origin.finished)
    if voice is not None or (is_due and locks.can_be_locked(root) and has_speaker_models(context)):
        apply_voice(context, root, voice)
    if Dataset(root).settings.voice == AUTO and (names := read_roster(root).contenders):
        raise _question(context, root, names)


def _question(context: Context, root: Path, names: list[str]) -> VoiceChoiceError:
    with reviewing(context, root) as (dataset, _):
        review(context, dataset)
        paths = {clip.id: str(root / clip.path) for clip in dataset.clips()}
        people = [Candidate(p.name, wording.span(p.seconds), paths[p.clip]) for p in read_survey(dataset).people]
        command = ["vcprep", "slice", named_raw(dataset) or "RAW", root]
        return VoiceChoiceError([each for each in people if each.name in names], command)


def review_for_trainer(context: Context, dataset: Dataset, *, exclude_flagged: bool) -> Verdict:
    """Flag the clips, leave out the repeats, and say all that is left out. The caller holds the lock for writing."""
    if dataset.choices.selection:
        dataset.change_choices(selection="on")
        is_read_only = dataset.audio_root != dataset.root
        if is_read_only and not dataset.settings.voice and has_speaker_models(context):
            count = exclude_by_flags(
                context, dataset, ["other-speaker", "no-voice"], "flagged", spared=verdicts(dataset)
            )
            context.say(
                f"A read-only dataset cannot be cut again, so {wording.count(count, 'doubtful clip')} stay out whole."
            )
    verdict = review(context, dataset, exclude_flagged=exclude_flagged)
    if amounts := ", ".join(summarise(dataset).left_out()):
        context.say(f"Left out: {amounts}. Hear it in {verdict.page}; `vcprep include` takes clips back.")
    return verdict

"""The `Trainer` for any external `Program`: export the dataset, then write instructions or train."""

import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from vcprep.errors import VcprepError
from vcprep.exports.completion import mark_finished, mark_unfinished
from vcprep.exports.destination import CHECKSUMS, set_export_aside
from vcprep.exports.instructions import HOW_TO, ExportResult, Reader, stand_in_warning
from vcprep.exports.inventory import RECORD, Inventory
from vcprep.exports.pieces import export_pieces, validation_clips
from vcprep.runtime import files
from vcprep.runtime.shell import shown
from vcprep.sizing.cost import Cost, Settings, Value, device_of
from vcprep.stages.features.precision import with_precision
from vcprep.trainers import places
from vcprep.trainers.base import TrainResult
from vcprep.trainers.external_evaluator import ExternalEvaluator
from vcprep.trainers.program import Job
from vcprep.trainers.supervisor import Supervisor, configure


class External(Job):
    def python(self, *, required: bool) -> str:
        try:
            return self.install.python
        except VcprepError:
            if required or self.options.trainer_path:
                raise
        return sys.executable

    def cost(self, model_size: str) -> Cost:
        return self.program.cost(self)

    def resumed_settings(self) -> dict[str, Value]:
        return {}

    def trials(self, model_size: str) -> AbstractContextManager[None]:
        return nullcontext()

    def check(self) -> None:
        if self.substitute_encoder and not self.options.allow_encoder_mismatch:
            raise VcprepError(
                f"{self.name} converts with ContentVec, so features from {self.substitute_encoder} would train without "
                "complaint into a model that cannot be used. Leave --encoder out; or, for a test, add "
                "--allow-encoder-mismatch."
            )
        for path in self.options.weights:
            if not path.is_file():
                raise VcprepError(f"The pretrained weights {path} do not exist. Check the path.")
        if len({clip.speaker for clip in self.clips}) > (most := self.program.max_speakers):
            raise VcprepError(f"{self.name} takes at most {most} speakers. Exclude some, or join them with --speaker.")
        self.program.layout(self)  # which refuses options that do not fit its folder
        if not self.destination:
            self.program.check_install(self)

    def _make_room(self) -> None:
        """Another dataset's export is moved out of the way whole, so that its model is not trained further."""
        self.program.before_export(self)
        folder, layout = self.data_folder, self.program.layout(self)
        inventory = Inventory(folder)
        if not inventory.rows:
            listed = (path for sub in layout.folders for path, _ in files.list_files(folder / sub, f"{sub}/"))
            if foreign := next((path for path in listed if path.endswith(".wav")), None):
                raise VcprepError(
                    f"{folder} already holds a project that vcprep did not write ({foreign}). Nothing was touched. "
                    "Choose another folder, or another --name."
                )
        elif not inventory.is_of(self.dataset):
            theirs = [
                *inventory.own_files(layout.folders),
                *self.program.project_paths(self),
                HOW_TO,
                CHECKSUMS,
                RECORD,
            ]
            set_export_aside(self.output, [folder / path for path in theirs], inventory.header.dataset_name)

    def prepare(self, settings: Settings) -> None:
        if not self.destination:
            self.program.environment(self, settings)  # a card that it cannot be given is refused before the export
        encoder = self.program.encoder(self)
        self._make_room()
        if self.destination:
            mark_unfinished(self.destination)
        earlier = Inventory(self.data_folder)
        existing = [earlier.header.precision or "fp32"] if any(row.key for row in earlier.rows) else []
        encoder = with_precision(self.context, self.dataset, encoder, self.options.precision, existing)
        layout = self.program.layout(self)
        # Checkpoints are scored on clips that the trainer has not seen. An export for elsewhere is never scored.
        held_out = set() if layout.validates or self.destination else {clip.id for clip in validation_clips(self.clips)}
        clips = [clip for clip in self.clips if clip.id not in held_out]
        self.exported = export_pieces(self.context, self.dataset, clips, self.data_folder, layout, encoder)

    def export(self, settings: Settings) -> ExportResult:
        schedule, command = configure(self, settings)
        reader = Reader(self.planned_machine.os)
        steps = self.program.instructions(self, reader, settings, schedule)
        how = reader.how_to(self.name, steps, self.substitute_encoder)
        self.output.write_text(self.data_folder / HOW_TO, how + "\n")
        mark_finished(self.work_folder)
        gpu = device_of(self.planned_machine, settings).gpu
        return ExportResult(
            format=self.name,
            folder=str(self.work_folder),
            clips=len(self.exported.pieces),
            seconds=round(sum(piece.seconds for piece in self.exported.pieces), 2),
            notes=[
                *self.exported.notes,
                f"batch size {settings.batch_size}, for the {gpu.name if gpu else 'CPU'}; --machine names another",
                f"the steps below are also in {self.data_folder / HOW_TO}",
            ],
            command=command,
            next_step=how,
        )

    def train(self, settings: Settings) -> TrainResult:
        settings = self.program.effective_settings(self, settings)
        for note in self.exported.notes:
            self.context.say(f"{note}.")
        schedule, command = configure(self, settings)
        result = TrainResult(trainer=self.name, device=settings.device, folder=str(self.work_folder), command=command)
        if self.options.dry_run:
            return replace(result, dry_run=True, next_step=f"In {self.work_folder} it would run:\n  {shown(command)}")
        places.remember(self.name, self.dataset.root, self.install, self.options.encoder_name)
        root = shown([self.dataset.root])
        uses = f"Use it: vcprep convert {root} RECORDING -o converted.wav\nShare it: vcprep pack {root} -o voice.zip"
        result = replace(
            result, next_step=stand_in_warning(stand_in) if (stand_in := self.substitute_encoder) else uses
        )
        if not (is_done := (last := self.last_checkpoint(schedule)) and last.step >= schedule.steps):
            self.program.protect_models(self)
            last = self.last_checkpoint(schedule)
        if last:
            result = replace(result, resumed_from=last.step or None, steps=last.step, model=str(last.path))
        (evaluator := ExternalEvaluator(self)).begin_training(last.step if last else 0)
        if is_done:
            stopped = "it was there already; raise --max-steps or --epochs to go on"
        elif evaluator.record.has_stopped_improving and not self.options.has_limit:
            stopped = "it had stopped improving already; give --max-minutes to go on all the same"
        else:
            return Supervisor(self, settings, result, evaluator).run(schedule)
        evaluator.store()
        return replace(result, stopped=stopped, **evaluator.summary())

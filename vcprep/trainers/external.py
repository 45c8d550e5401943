"""Another trainer behind vcprep's commands: its folder is written, then handed over or trained from."""

from dataclasses import replace

from vcprep.exports.handover import HOW_TO, ExportResult, Reader, stand_in_warning
from vcprep.exports.pieces import export_pieces
from vcprep.runtime import files
from vcprep.runtime.shell import shown
from vcprep.sizing.cost import Settings
from vcprep.trainers.base import TrainResult
from vcprep.trainers.contract import Adapter
from vcprep.trainers.supervision import Supervision


class External(Adapter):
    def prepare(self, settings: Settings) -> None:
        encoder = self.find_encoder()
        self.exported = export_pieces(self.context, self.dataset, self.clips, self.data_folder, self.layout, encoder)

    def export(self, settings: Settings) -> ExportResult:
        schedule, command = self.configure(settings)
        reader = Reader(self.planned_machine.os)
        how = reader.how_to(self.name, self.instructions(reader, settings, schedule), self._stand_in)
        files.write_text(self.data_folder / HOW_TO, how + "\n")
        return ExportResult(
            format=self.name,
            folder=str(self.work_folder),
            clips=len(self.exported.pieces),
            seconds=round(sum(piece.seconds for piece in self.exported.pieces), 2),
            notes=[
                *self.exported.notes,
                f"batch size {settings.batch_size}, for {settings.device}; --machine plans for another computer",
                f"the steps below are also in {self.data_folder / HOW_TO}",
            ],
            command=command,
            next_step=how,
        )

    def train(self, settings: Settings) -> TrainResult:
        for note in self.exported.notes:
            self.context.say(f"{note}.")
        schedule, command = self.configure(settings)
        result = TrainResult(trainer=self.name, device=settings.device, folder=str(self.work_folder), command=command)
        if self.options.dry_run:
            return replace(result, dry_run=True, next_step=f"In {self.work_folder} it would run:\n  {shown(command)}")
        if self._stand_in:
            result = replace(result, next_step=stand_in_warning(self._stand_in))
        if save := self.last_save(schedule):
            result = replace(result, resumed_from=save.step or None, steps=save.step, model=str(save.path))
            if save.step >= schedule.steps:
                return replace(result, stopped="it was there already; raise --max-steps or --epochs to go on")
        return Supervision(self, settings, result).run(schedule)

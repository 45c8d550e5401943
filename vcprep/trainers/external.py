"""Another trainer behind vcprep's commands: its folder is written, then handed over or trained from."""

from dataclasses import replace
from functools import cached_property

from vcprep.errors import VcprepError
from vcprep.exports.handover import HOW_TO, ExportResult, Reader, stand_in_warning
from vcprep.exports.inventory import RECORD, Inventory
from vcprep.exports.pieces import export_pieces
from vcprep.exports.tenancy import LEDGER, ledger_of, move_out
from vcprep.runtime import files
from vcprep.runtime.ledger import Ledger
from vcprep.runtime.shell import shown
from vcprep.sizing.cost import Settings
from vcprep.stages.features.precision import with_precision
from vcprep.trainers.base import TrainResult
from vcprep.trainers.contract import Adapter
from vcprep.trainers.supervision import Supervision


class External(Adapter):
    @cached_property
    def ledger(self) -> Ledger:
        return ledger_of(self.context, self.data_folder)

    def project_paths(self) -> list[str]:
        """What belongs with an export's pieces, in `data_folder`: its config, its lists and its models."""
        return []

    def make_room(self) -> None:
        """Another dataset's export is moved out of the way whole, so that its model is not trained further."""
        folder, inventory = self.data_folder, Inventory(self.data_folder)
        if not inventory.rows:
            listed = (path for sub in self.layout.folders for path, _ in files.list_files(folder / sub, f"{sub}/"))
            if foreign := next((path for path in listed if path.endswith(".wav")), None):
                raise VcprepError(
                    f"{folder} already holds a project that vcprep did not write ({foreign}). Nothing was touched. "
                    "Choose another folder, or another --name."
                )
        elif not inventory.is_of(self.dataset):
            theirs = [*inventory.own_files(self.layout.folders), *self.project_paths(), HOW_TO, LEDGER, RECORD]
            move_out(self.context, folder, [folder / path for path in theirs], inventory.header.dataset_name)

    def protect_models(self) -> None:
        """Called before a launch, for a trainer that would write over models that it cannot go on from."""

    def prepare(self, settings: Settings) -> None:
        encoder = self.find_encoder()
        self.make_room()
        earlier = Inventory(self.data_folder)
        existing = [earlier.header.precision or "fp32"] if any(row.key for row in earlier.rows) else []
        encoder = with_precision(self.context, self.dataset, encoder, self.options.precision, existing)
        self.exported = export_pieces(self.context, self.dataset, self.clips, self.data_folder, self.layout, encoder)

    def export(self, settings: Settings) -> ExportResult:
        schedule, command = self.configure(settings)
        reader = Reader(self.planned_machine.os)
        how = reader.how_to(self.name, self.instructions(reader, settings, schedule), self._stand_in)
        self.ledger.write_text(self.data_folder / HOW_TO, how + "\n")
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
        self.protect_models()
        if not self.last_save(schedule):
            result = replace(result, resumed_from=None, steps=0, model=None)
        return Supervision(self, settings, result).run(schedule)

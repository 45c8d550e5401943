"""Sample the machine while an external trainer runs, and warn once of each bottleneck."""

import math
import time
from dataclasses import asdict

from vcprep.runtime import files
from vcprep.runtime.context import Context
from vcprep.runtime.machine.readings import Sampler, vram_can_spill
from vcprep.sizing.cost import Settings
from vcprep.trainers.bottlenecks import Bottleneck, Sample, find_bottleneck, seconds_per_step

READ_EVERY_S = 5.0
_READINGS_KEPT = 200


class Monitor:
    def __init__(self, context: Context, settings: Settings, *, sets_workers: bool) -> None:
        self._context, self._first_workers = context, settings.num_workers
        self.warnings: dict[str, str] = {}
        self._sets_workers = sets_workers
        self._starts: list[list[Sample]] = []

    def start(self, settings: Settings) -> None:
        self._settings, self._sampler, self._read_at = settings, Sampler(card_index(settings)), time.monotonic()
        self._starts.append([])
        self.wants_fewer_workers = False

    def poll(self, step: int) -> None:
        if time.monotonic() - self._read_at < READ_EVERY_S:
            return
        self._starts[-1].append(Sample(step, self._sampler.read()))
        self._read_at = time.monotonic()
        if found := find_bottleneck(self._starts[-1], can_spill=vram_can_spill()):
            bottleneck, what = found
            self.wants_fewer_workers |= bottleneck == "swapping" and self.has_workers_to_spare
            # Swapping that goes on with fewer workers has another remedy, so it is reported again.
            name = "still-swapping" if bottleneck == "swapping" and self._workers_were_reduced else bottleneck
            if name not in self.warnings:
                self.warnings[name] = f"{what} {self._remedy(bottleneck)}"
                self._context.warn(self.warnings[name])

    @property
    def has_workers_to_spare(self) -> bool:
        return self._sets_workers and self._settings.num_workers > 1

    @property
    def _workers_were_reduced(self) -> bool:
        return self._settings.num_workers < self._first_workers

    def _remedy(self, bottleneck: Bottleneck) -> str:
        workers, batch = self._settings.num_workers, self._settings.batch_size
        smaller = f"stop it and start again with --batch-size {batch // 2}" if batch > 1 else "use a larger machine"
        if bottleneck == "swapping" and self.has_workers_to_spare:
            return f"Each of the {workers} loader workers takes RAM: use --num-workers 1, and close other programs."
        if bottleneck == "swapping":
            return f"Close other programs (in a job or a container, ask for more memory), or {smaller}."
        if bottleneck == "vram-spill":
            return f"Close other programs that use the GPU, or {smaller}."
        if bottleneck == "card-waiting":
            more = self._sets_workers and not self._workers_were_reduced
            raised = (
                f"--num-workers {max(2, 2 * workers)} or a larger --batch-size" if more else "a larger --batch-size"
            )
            return f"It waits for the CPU or the disk. Close other programs, keep the data on an SSD, or try {raised}."
        return "Plug a laptop in, check that it is not overheating, and close other programs."

    def summary(self) -> files.JsonObject:
        """Return the monitor's part of summary.json, with the readings thinned out evenly."""
        rows = [(number, sample) for number, samples in enumerate(self._starts, 1) for sample in samples]
        kept = rows[:: max(1, math.ceil(len(rows) / _READINGS_KEPT))]
        return {
            "bottlenecks": self.warnings,
            "seconds_per_step": [(pace := seconds_per_step(samples)) and round(pace, 3) for samples in self._starts],
            "readings": [
                {"start": number, "step": step} | asdict(reading) | {"seconds": round(reading.seconds, 2)}
                for number, (step, reading) in kept
            ],
        }


def card_index(settings: Settings) -> int | None:
    kind, _, index = settings.device.partition(":")
    return int(index or 0) if kind == "cuda" else None

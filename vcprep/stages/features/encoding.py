"""Send many clips through an encoder: whole on each core, or with the cores feeding the cards."""

import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from vcprep.models.hub import EncoderSource, Precision, find_encoder
from vcprep.runtime.context import Context
from vcprep.runtime.machine.devices import Device
from vcprep.runtime.machine.limits import usable_cores
from vcprep.runtime.parallel.executor import Executor, Job, Pool, Task, batches
from vcprep.runtime.parallel.workers import Workers
from vcprep.runtime.temporary import scratch_folder
from vcprep.stages.features.cards import MOST_THREADS, card_workers, own_card, sharing_cores
from vcprep.stages.features.precision import cpu_precision

if TYPE_CHECKING:
    from vcprep.models.content import Encoder

Item = TypeVar("Item")
Held = TypeVar("Held")
Result = TypeVar("Result")
_ENCODER_WORKER_BYTES, _THREAD_BYTES = 700 * 2**20, 150 * 2**20
_FEEDER_BYTES = 400 * 2**20
_LOADING_S = 100  # loading a model takes a core as long as this much audio
_CORE_TASK_S, _CARD_TASK_S = 120, 240
_ITEM_OVERHEAD_S = 0.5


@dataclass(frozen=True)
class Encoding(Generic[Item, Held, Result]):
    """What happens to an item before and after the encoder. Both halves run in workers."""

    source: EncoderSource
    load: Callable[[Item], tuple[list[np.ndarray], Held]]  # its sounds at 16 kHz, and whatever else `store` needs
    store: Callable[[Held, list[np.ndarray]], Result]  # gets (frames, dimensions) float16 for each sound


def encode_all(
    context: Context,
    encoding: Encoding[Item, Held, Result],
    items: Sequence[Item],
    seconds_of: Callable[[Item], float],
    on_results: Callable[[list[Result]], object],
    *,
    shared: Sequence[Path],
) -> None:
    device, total_s = context.device(), sum(map(seconds_of, items))
    # Longest first: a batch of like lengths wastes no padding, and the last tasks are the shortest.
    groups = partial(batches, sorted(items, key=seconds_of, reverse=True), lambda i: seconds_of(i) + _ITEM_OVERHEAD_S)
    if device and device.gpu:
        with scratch_folder() as folder, _cards_and_cores(context, encoding.source, device) as both:
            numbered = enumerate(groups(min(_CARD_TASK_S, total_s / both.jobs)))
            Pool(both, context.check).run_jobs(
                (_relay(encoding, group, Path(folder, str(n)), on_results) for n, group in numbered)
            )
        return
    context, threads = sharing_cores(context, math.ceil(total_s / _LOADING_S) * MOST_THREADS)
    with context.pool(worker_bytes=_ENCODER_WORKER_BYTES + threads * _THREAD_BYTES, shared=shared) as pool:
        work = partial(_encode_whole, encoding, device is None, threads)
        limit_s = min(_CORE_TASK_S * threads, total_s / (4 * pool.executor.jobs))
        pool.run_tasks((partial(work, group) for group in groups(limit_s)), on_results)


class _OnCard(partial[Any]):
    """A task for a worker that holds the encoder on a card."""


@dataclass(frozen=True)
class _CardsAndCores:
    cards: Executor
    cores: Executor

    @property
    def jobs(self) -> int:
        return self.cards.jobs + self.cores.jobs

    def submit(self, task: Task) -> Future[Any]:
        return (self.cards if isinstance(task, _OnCard) else self.cores).submit(task)

    def close(self) -> None:
        self.cards.close()
        self.cores.close()


@contextmanager
def _cards_and_cores(context: Context, source: EncoderSource, device: Device) -> Iterator[_CardsAndCores]:
    with closing(card_workers(context, device)) as cards:
        feeders = Workers(context.workers.jobs or max(1, usable_cores() - cards.jobs))
        with closing(feeders.start(_FEEDER_BYTES, (), context.warn)) as cores:
            for _ in range(cards.jobs):  # each loads its encoder while the first sounds are made
                cards.submit(partial(_encode, source, []))
            yield _CardsAndCores(cards, cores)


def _relay(
    encoding: Encoding[Item, Held, Result], group: list[Item], stem: Path, on_results: Callable[[list[Result]], object]
) -> Job:
    """Load on a core, encode on a card, store on a core. Arrays go through files, as pipes would idle the card."""
    yield [partial(_load_to_scratch, encoding, group, stem)]
    yield [_OnCard(_encode_in_scratch, encoding.source, stem)]
    (results,) = yield [partial(_store_from_scratch, encoding, stem)]
    for suffix in (".sounds", ".held", ".contents"):
        stem.with_suffix(suffix).unlink()
    on_results(results)


def _load_to_scratch(encoding: Encoding[Item, Held, Result], group: list[Item], stem: Path) -> None:
    sounds, held = zip(*map(encoding.load, group), strict=True)
    _put(stem.with_suffix(".sounds"), sounds)
    _put(stem.with_suffix(".held"), held)


def _encode_in_scratch(source: EncoderSource, stem: Path) -> None:
    _put(stem.with_suffix(".contents"), _encode(source, _take(stem.with_suffix(".sounds"))))


def _store_from_scratch(encoding: Encoding[Item, Held, Result], stem: Path) -> list[Result]:
    return list(map(encoding.store, _take(stem.with_suffix(".held")), _take(stem.with_suffix(".contents"))))


def _put(path: Path, value: object) -> None:
    with open(path, "wb") as file:
        pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)


def _take(path: Path) -> Any:
    """Read what `_put` wrote. The folder is private, so no user's file is ever unpickled."""
    with open(path, "rb") as file:
        return pickle.load(file)


def _encode_whole(
    encoding: Encoding[Item, Held, Result], chooses_card: bool, threads: int, group: list[Item]
) -> list[Result]:
    if threads > 1:
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(lambda item: _encode_whole(encoding, chooses_card, 1, [item])[0], group))
    sounds, held = zip(*map(encoding.load, group), strict=True)
    return list(map(encoding.store, held, _encode(encoding.source, sounds, chooses_card)))


def _encode(
    source: EncoderSource, sounds: Sequence[list[np.ndarray]], chooses_card: bool = False
) -> list[list[np.ndarray]]:
    encoder = _own_encoder(source, own_card(chooses_card))
    contents = iter(encoder.encode([sound for each in sounds for sound in each]))
    return [[next(contents) for _ in each] for each in sounds]


def _own_encoder(source: EncoderSource, card: tuple[str, Precision] | None) -> "Encoder":
    import torch

    from vcprep.models.content import load_encoder

    if not source.folder.is_dir():  # a cluster's worker keeps its downloads elsewhere
        source = replace(source, folder=find_encoder(Context(), source.name).folder)
    if card:
        device, precision = card
        return load_encoder(source, device, "fp32" if "fp32" in (precision, source.precision) else "fp16", batched=True)
    # A batch gains nothing on one core, and one clip at a time gives the same bytes for any number of jobs.
    torch.set_num_threads(1)
    is_fast = source.precision != "fp32" and source.precision == cpu_precision()
    return load_encoder(source, "cpu", source.precision if is_fast else "fp32")

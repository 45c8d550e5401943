"""Run Whisper over clips: on each card, on the cores, or on a cluster."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vcprep.audio.wav import read_clip
from vcprep.audio.windows import sliding_mean
from vcprep.dataset.features import FeatureSet
from vcprep.dataset.folder import MARKER, Dataset
from vcprep.dataset.records import Clip
from vcprep.models.words.source import WhisperSource, find_whisper, fits
from vcprep.runtime.context import Context
from vcprep.runtime.parallel.executor import Pool
from vcprep.stages.features.cards import card_workers, own_card, sharing_cores
from vcprep.stages.features.precision import cpu_precision, for_whisper
from vcprep.stages.transcripts.languages import as_whisper_knows
from vcprep.stages.transcripts.omissions import find_omissions
from vcprep.stages.transcripts.records import DetectedLanguage, HeardWords
from vcprep.stages.transcripts.verbalization import has_figures

if TYPE_CHECKING:
    from vcprep.models.words.recogniser import Recogniser

RATE_HZ, LONGEST_S = 16000, 29
POOLED_S = 2 * LONGEST_S
_CORE_BATCH, _CARD_BATCH = 8, 32  # clips; the same for any number of jobs, so that the words are too
_PROCESS_BYTES = 500 * 2**20
_SURELY_ANOTHER, _LEAST_JUDGED_S = 0.9, 3


@dataclass(frozen=True)
class AsrWorkers:
    """Workers that each hold the model."""

    pool: Pool
    source: WhisperSource
    root: Path  # of the clips
    chooses_card: bool
    threads: int
    batch: int

    def find_languages(self, samples: dict[str, list[Clip]]) -> dict[str, DetectedLanguage]:
        """Detect each speaker's language from their clips, joined."""
        found: dict[str, DetectedLanguage] = {}
        work = partial(_find_language, self.source, self.root, self.chooses_card)
        self.pool.run_tasks((partial(work, *pair) for pair in samples.items()), found.update)
        return found

    def transcribe(
        self,
        store: FeatureSet[HeardWords],
        language: str,
        clips: Sequence[Clip],
        done: Callable[[list[HeardWords]], object],
    ) -> None:
        known = as_whisper_knows(language, self.source.languages)
        ranked = sorted(clips, key=lambda clip: (-clip.duration, clip.digest))  # a batch ends with its longest text
        groups = [ranked[first : first + self.batch] for first in range(0, len(ranked), self.batch)]
        work = partial(_transcribe_batch, self.source, self.root, self.chooses_card, store, known)
        tasks = (partial(_in_threads, work, groups[n : n + self.threads]) for n in range(0, len(groups), self.threads))
        self.pool.run_tasks(tasks, done)


@contextmanager
def asr_workers(context: Context, dataset: Dataset, source: WhisperSource, clips: int) -> Iterator[AsrWorkers]:
    if (device := context.device()) and device.gpu:
        roomy = tuple(card for card in device.gpus if fits(card[1], source.weight_bytes)) or device.gpus[:1]
        with closing(card_workers(context, replace(device, gpus=roomy))) as cards:
            yield AsrWorkers(Pool(cards, context.check), source, dataset.audio_root, False, 1, _CARD_BATCH)
        return
    context, threads = sharing_cores(context, math.ceil(clips / _CORE_BATCH))
    worker_bytes = _PROCESS_BYTES + source.weight_bytes * (1 + 0.4 * threads)
    with context.pool(worker_bytes=worker_bytes, shared=[dataset.root / MARKER]) as pool:
        yield AsrWorkers(pool, source, dataset.audio_root, device is None, threads, _CORE_BATCH)


def worker_recogniser(source: WhisperSource, chooses_card: bool = False) -> "Recogniser":
    """Load Whisper in this worker, on its own card or on one core."""
    import torch

    from vcprep.models.words.recogniser import load_recogniser

    if not source.folder.is_dir():  # a cluster's worker keeps its downloads elsewhere
        source = replace(source, folder=find_whisper(Context(), source.name).folder)
    if card := own_card(chooses_card):
        return load_recogniser(source, *card)
    torch.set_num_threads(1)
    return load_recogniser(source, "cpu", for_whisper(cpu_precision()))


def _in_threads(work: Callable[[list[Clip]], list[HeardWords]], groups: list[list[Clip]]) -> list[HeardWords]:
    with ThreadPoolExecutor(len(groups)) as pool:
        return [record for records in pool.map(work, groups) for record in records]


def _sound(root: Path, clip: Clip) -> np.ndarray:
    return read_clip(root / clip.path, RATE_HZ)


def _find_language(
    source: WhisperSource, root: Path, chooses_card: bool, speaker: str, clips: list[Clip]
) -> dict[str, DetectedLanguage]:
    joined = np.concatenate([_sound(root, clip) for clip in clips])[: POOLED_S * RATE_HZ]
    parts = np.array_split(joined, math.ceil(len(joined) / (LONGEST_S * RATE_HZ)))
    likelihoods = worker_recogniser(source, chooses_card).languages(parts)
    means = {code: float(np.mean([each[code] for each in likelihoods])) for code in likelihoods[0]}
    best = max(means, key=means.__getitem__)
    return {speaker: DetectedLanguage(best, round(means[best], 2), round(len(joined) / RATE_HZ, 1))}


def _windows(sound: np.ndarray) -> list[np.ndarray]:
    """Split a clip that is longer than Whisper's window where it is quietest."""
    if len(sound) <= LONGEST_S * RATE_HZ:
        return [sound]
    third = len(sound) // 3
    cut = third + int(sliding_mean(sound[third : 2 * third] ** 2, RATE_HZ // 5 + 1).argmin())
    return [*_windows(sound[:cut]), *_windows(sound[cut:])]


def _transcribe_batch(
    source: WhisperSource,
    root: Path,
    chooses_card: bool,
    store: FeatureSet[HeardWords],
    language: str | None,
    clips: list[Clip],
) -> list[HeardWords]:
    """Transcribe clips and store their word times. `language` is None for one that the model does not know."""
    recogniser, windows = worker_recogniser(source, chooses_card), [_windows(_sound(root, clip)) for clip in clips]
    sounds = [each for own in windows for each in own]
    results = recogniser.transcribe(sounds, language)
    texts = ["".join(each.words) for each in results]
    figured = [row for row, text in enumerate(texts) if language and has_figures(text) and not results[row].ran_on]
    for row, each in zip(
        figured, recogniser.transcribe([sounds[n] for n in figured], language, in_words=True), strict=True
    ):
        texts[row] = "".join(each.words)
    missed = find_omissions(recogniser, sounds, results, language) if language else set()
    records, numbers = [], iter(range(len(sounds)))
    for clip, own in zip(clips, windows, strict=True):
        rows, offsets_s = [next(numbers) for _ in own], np.cumsum([0, *map(len, own[:-1])]) / RATE_HZ
        parts = [results[row] for row in rows]
        likeliest, share = next(iter(parts[0].languages.items()))
        is_another = likeliest != language and share > _SURELY_ANOTHER and clip.duration > _LEAST_JUDGED_S
        times_s = np.concatenate([part.times_s + np.float32(at) for part, at in zip(parts, offsets_s, strict=True)])
        records.append(
            store.save(
                clip.digest,
                times_s,
                words=[word for part in parts for word in part.words],
                confidence=round(min(part.confidence for part in parts), 2),
                no_speech=round(min(part.no_speech for part in parts), 2),
                ran_on=any(part.ran_on for part in parts),
                other_language=likeliest if is_another and {likeliest, language} != {"zh", "yue"} else None,
                in_words="".join(texts[row] for row in rows).strip() if set(rows) & set(figured) else "",
                missed=not missed.isdisjoint(rows),
                guessed=not language,
            )
        )
    return records

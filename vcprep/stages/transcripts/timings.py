"""Keep, for each subtitle file, the offset and the drift that bring it in step with its recording."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from vcprep.audio.wav import read_clip
from vcprep.dataset.decisions import kept_clips
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip
from vcprep.errors import DamagedFileError
from vcprep.models.words.timing import FRAME_S
from vcprep.runtime.context import Context
from vcprep.runtime.names import fingerprint
from vcprep.stages.transcripts.asr import RATE_HZ
from vcprep.stages.transcripts.checking import Witness
from vcprep.stages.transcripts.choosing import Texts
from vcprep.stages.transcripts.omissions import speech_frames
from vcprep.stages.transcripts.records import Timing, timings_journal
from vcprep.stages.transcripts.syncing import IN_STEP, STEP_S, by_pauses, by_words

_VERSION = 1
_MOST_TOLD = 10


def ensure_timings(context: Context, dataset: Dataset) -> None:
    texts, journal, kept = Texts(dataset), timings_journal(dataset), {clip.id for clip in kept_clips(dataset)}
    clips: dict[str, list[tuple[Clip, Witness | None]]] = defaultdict(list)
    for record in dataset.sorted_sources():
        if any(each.captions.cues for each in texts.subtitles.get(record.source, ())):
            clips[record.source] += [(clip, texts.witness(record, clip)) for clip in record.clips]
    old, new, news = list(journal.read()), [], []
    known = {(each.source, each.file, each.stamp, each.basis): each for each in old}
    for source, own in clips.items():
        heard = [(clip.digest, clip.start, witness.language) for clip, witness in own if witness]
        basis = fingerprint(f"{_VERSION}{texts.setup.model_key}{heard}")
        for each in texts.subtitles[source] if heard else ():
            context.check()
            if (key := (source, each.captions.file, each.captions.stamp, basis)) in known:
                new.append(known[key])
            elif cues := [cue for cue in each.spoken_cues if cue.text]:
                line = by_words(cues, _words(texts, own)) or by_pauses(cues, _speech(dataset, own, kept))
                new.append(Timing(*key, round(line[0], 2), round(line[1], 6)))
                news += [_told(new[-1], cues[0].start, cues[-1].start)] * (line != IN_STEP)
    if new != old:
        journal.rewrite(new)
    for message in news[:_MOST_TOLD]:
        context.say(message)
    if news[_MOST_TOLD:]:
        context.say(f"So were {len(news) - _MOST_TOLD:,} more, which {journal.path} lists.")


def _words(texts: Texts, clips: Sequence[tuple[Clip, Witness | None]]) -> Iterator[tuple[list[str], np.ndarray]]:
    for clip, witness in clips:
        with suppress(DamagedFileError):
            if witness:
                yield witness.heard.words, texts.times_s(clip, witness.language)


def _speech(dataset: Dataset, clips: Sequence[tuple[Clip, Witness | None]], kept: set[str]) -> np.ndarray:
    """From the clips, since the recording may be gone. The file of one that is excluded may be gone too."""
    per_step = round(STEP_S / FRAME_S)
    frames = np.zeros(per_step * (int(max(clip.end for clip, _ in clips) / STEP_S) + 2), bool)
    for clip, _ in clips:
        own = frames[round(clip.start / FRAME_S) : round(clip.end / FRAME_S)]
        found = speech_frames(read_clip(dataset.clip_file(clip), RATE_HZ)) if clip.id in kept else ~own
        own[: len(found)] = found[: len(own)]
    steps: np.ndarray = frames.reshape(-1, per_step).max(1)
    steps[1:-1] |= steps[:-2] & steps[2:]  # a stop consonant is no pause
    return steps


def _told(timing: Timing, first_s: float, last_s: float) -> str:
    lags_s = [time - timing.offset_s - timing.rate * time for time in (first_s, last_s)]
    first, last = (f"{abs(lag):.1f} s {'late' if lag > 0 else 'early'}" for lag in lags_s)
    how = f"is {first}" if timing.rate == 1 else f"drifts from {first} to {last}"
    return f"{timing.file} {how}, and was brought in step with {timing.source}."

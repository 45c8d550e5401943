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
from vcprep.stages.transcripts.checking import AsrResult
from vcprep.stages.transcripts.choosing import Texts
from vcprep.stages.transcripts.omissions import speech_frames
from vcprep.stages.transcripts.records import Timing, timings_journal
from vcprep.stages.transcripts.syncing import IN_STEP, STEP_S, by_pauses, by_words

_VERSION = 1
_MOST_MESSAGES = 10


def ensure_timings(context: Context, dataset: Dataset) -> None:
    texts, journal, kept = Texts(dataset), timings_journal(dataset), {clip.id for clip in kept_clips(dataset)}
    clips: dict[str, list[tuple[Clip, AsrResult | None]]] = defaultdict(list)
    for record in dataset.sorted_sources():
        if any(each.captions.cues for each in texts.subtitles.get(record.source, ())):
            clips[record.source] += [(clip, texts.asr(record, clip)) for clip in record.clips]
    old, new, messages = list(journal.read()), [], []
    known = {(each.source, each.file, each.stamp, each.basis): each for each in old}
    for source, own in clips.items():
        heard = [(clip.digest, clip.start, asr.language) for clip, asr in own if asr]
        basis = fingerprint(f"{_VERSION}{texts.setup.model_key}{heard}")
        for each in texts.subtitles[source] if heard else ():
            context.check()
            if (key := (source, each.captions.file, each.captions.stamp, basis)) in known:
                new.append(known[key])
            elif cues := [cue for cue in each.spoken_cues if cue.text]:
                line = by_words(cues, _words(own)) or by_pauses(cues, _speech(dataset, own, kept))
                new.append(Timing(*key, round(line[0], 2), round(line[1], 6)))
                messages += [_message(new[-1], cues[0].start, cues[-1].start)] * (line != IN_STEP)
    if new != old:
        journal.rewrite(new)
    for message in messages[:_MOST_MESSAGES]:
        context.say(message)
    if messages[_MOST_MESSAGES:]:
        context.say(f"So were {len(messages) - _MOST_MESSAGES:,} more, which {journal.path} lists.")


def _words(clips: Sequence[tuple[Clip, AsrResult | None]]) -> Iterator[tuple[list[str], np.ndarray]]:
    for clip, asr in clips:
        with suppress(DamagedFileError):
            if asr:
                yield asr.heard.words, clip.start + asr.times_s()


def _speech(dataset: Dataset, clips: Sequence[tuple[Clip, AsrResult | None]], kept: set[str]) -> np.ndarray:
    """Detect speech in the clips, since the recording may be gone. An excluded clip may be too, and is all speech."""
    per_step = round(STEP_S / FRAME_S)
    frames = np.zeros(per_step * (int(max(clip.end for clip, _ in clips) / STEP_S) + 2), bool)
    for clip, _ in clips:
        own = frames[round(clip.start / FRAME_S) : round(clip.end / FRAME_S)]
        found = speech_frames(read_clip(dataset.clip_file(clip), RATE_HZ)) if clip.id in kept else ~own
        own[: len(found)] = found[: len(own)]
    steps: np.ndarray = frames.reshape(-1, per_step).max(1)
    steps[1:-1] |= steps[:-2] & steps[2:]  # a stop consonant is no pause
    return steps


def _message(timing: Timing, first_s: float, last_s: float) -> str:
    lags_s = [time - timing.offset_s - timing.rate * time for time in (first_s, last_s)]
    first, last = (f"{abs(lag):.1f} s {'late' if lag > 0 else 'early'}" for lag in lags_s)
    how = f"is {first}" if timing.rate == 1 else f"drifts from {first} to {last}"
    return f"{timing.file} {how}, and was brought in step with {timing.source}."

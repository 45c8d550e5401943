"""What the pretrained models hear in each clip, and who."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from vcprep.audio.wav import read_clip
from vcprep.audio.windows import sliding_max
from vcprep.dataset.features import FeatureSet
from vcprep.dataset.folder import Dataset
from vcprep.dataset.records import Clip
from vcprep.errors import ModelError
from vcprep.models import speaker, store
from vcprep.models.events import MUSIC, SINGING, events_of, is_voice
from vcprep.models.filterbank import HOP, RATE_HZ, filterbank, frames_of
from vcprep.runtime.context import Context
from vcprep.sources.source import DEFAULT_SPEAKER
from vcprep.stages.diarize.records import HeardClip, clip_set, read_roster, write_roster
from vcprep.stages.diarize.segmentation import NO_SEGMENTS, WORKER_BYTES, lengths, segment_audio
from vcprep.stages.diarize.speakers import Diarization
from vcprep.stages.features.fill import fill
from vcprep.stages.quality.records import PersonHeard

_OTHER_FRAMES = 30  # of someone else's voice, to flag a clip
_NEAR_FRAMES = 101


def ensure_heard(context: Context, dataset: Dataset, clips: Sequence[Clip]) -> str | None:
    """Returns why the clips could not be heard, if they could not."""
    heard, embeds = clip_set(dataset), not dataset.settings.voice
    if heard.missing(clips):
        try:
            store.fetch(context, store.FOR_DIARIZATION, optional=True)
        except ModelError as error:
            return str(error)
        if embeds:
            speaker.unpack()
        make = partial(_hear_clip, dataset.audio_root, heard, embeds)
        fill(context, dataset, heard, clips, make, label="Listening", bytes_per_second=400, worker_bytes=WORKER_BYTES)
    return None


def _hear_clip(root: Path, store: FeatureSet[HeardClip], embeds: bool, clip: Clip) -> HeardClip:
    mono = read_clip(root / clip.path, RATE_HZ)
    found = segment_audio(mono, in_int8=True) if embeds else None
    events = found.events if found else events_of(filterbank(frames_of(mono)))
    voice, power = is_voice(events), np.square(mono[: len(events) * HOP]).reshape(-1, HOP).mean(1)
    return store.save(
        clip.digest,
        found.embedded() if found else NO_SEGMENTS,
        music=round(float(events[:, MUSIC].mean()), 3),
        sung_share=round(int((events[:, SINGING] > 0.5).sum()) / max(1, int(voice.sum())), 3),
        voice_s=int(voice.sum()) / 100,
        voiceless_s=int(((power > power.mean() / 30) & ~sliding_max(voice, _NEAR_FRAMES)).sum()) / 100,
    )


@dataclass
class Audience:
    """Of all clips, by their ids."""

    with_others: set[str] = field(default_factory=set)  # someone is in them who may not be their speaker
    babble: set[str] = field(default_factory=set)  # what passes for a voice in them is mostly nobody's
    people: list[PersonHeard] = field(default_factory=list)


def find_people(dataset: Dataset, by_speaker: Sequence[Sequence[Clip]], whispers: Collection[str]) -> Audience:
    """`whispers` are the ids of whispered clips. The model hardly knows a speaker by their whisper."""
    audience, heard = Audience(), defaultdict[str, list[tuple[float, Clip, float, float]]](list)
    if dataset.settings.voice:
        for clip in (clip for own in by_speaker for clip in own):
            if (clip.voice_in_doubt and clip.id not in whispers) or clip.left_out_as in ("other-speaker", "overlap"):
                audience.with_others.add(clip.id)
            if clip.heard_as:
                heard[clip.heard_as].append((clip.duration, clip, 0, clip.duration))
    else:
        stretches, roster = clip_set(dataset), read_roster(dataset.root)
        for own in by_speaker:
            diarization = Diarization(partial(_load, stretches, own), len(own))
            names = diarization.name(roster, dict.fromkeys(diarization.people[:1], _own_name(own[0].speaker)).get)
            for index, clip in enumerate(own if names else ()):
                runs = diarization.turns(index)
                others = [run for run in runs if run.label != diarization.people[0]]
                if clip.id in whispers and not diarization.voices[chief := diarization.people[0]].is_whispered:
                    others = [run for run in others if run.label >= 0 and diarization.family[run.label] != chief]
                if sum(run.frames for run in others) >= _OTHER_FRAMES:
                    audience.with_others.add(clip.id)
                if 2 * sum(run.frames for run in runs) < lengths(_load(stretches, own, index)).sum():
                    audience.babble.add(clip.id)
                for run in (run for run in runs if run.label in names):
                    heard[names[run.label]].append((run.frames / 100, clip, run.start / 100, run.end / 100))
        write_roster(dataset.root, roster)
    for name, pieces in heard.items():
        _, clip, start, end = max(pieces, key=lambda piece: (not piece[1].cleaned, piece[0]))
        audience.people.append(PersonHeard(name, round(sum(piece[0] for piece in pieces), 1), clip.id, start, end))
    audience.people.sort(key=lambda person: -person.seconds)
    return audience


def _load(stretches: FeatureSet[HeardClip], clips: Sequence[Clip], index: int) -> np.ndarray:
    return stretches.load(clips[index].digest)


def _own_name(speaker: str) -> str | None:
    return None if speaker == DEFAULT_SPEAKER else speaker

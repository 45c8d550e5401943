"""Turn one clip's measurements into flags."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from vcprep.audio.reverb import reverb_db
from vcprep.dataset.records import Clip
from vcprep.models.events import MUSIC_LIKELY
from vcprep.stages.diarize.records import HeardClip
from vcprep.stages.features.records import PitchRecord
from vcprep.stages.quality.records import DOUBTFUL, QualityRecord

# name: (what it means, what to do about it), worst first
FLAGS = {
    "other-speaker": ("may hold someone else", "Listen, and leave out any that do."),
    "no-voice": ("hold loud sound with no voice in it", "Leave those stretches out."),
    "music": ("have music in them", "Clean them, or exclude them."),
    "clipped": ("were recorded too loud, and distort", "Exclude them, or record again with less gain."),
    "noisy": ("have much background noise", "Clean them, or exclude them."),
    "hum": ("have the hum of the mains", "Clean them."),
    "reverb": ("ring with the room", "Clean them, or record again nearer the microphone."),
    "narrowband": ("are duller than the rest, like a phone call", "Exclude them, or find a better copy."),
    "duplicate": ("repeat a take that is there in a better copy", "Exclude them; the better copy stays."),
    "unvoiced": ("hold next to no voice, only noise or breath", "Listen, and exclude any that are not speech."),
    DOUBTFUL: ("have text that may be wrong, and stay out of lists for text to speech", "Correct it, or accept it."),
}
SOUND_FLAGS = tuple(flag for flag in FLAGS if flag != DOUBTFUL)
NEED_MODELS = ("music", "no-voice", "reverb")
_CLIPPED_SHARE = 0.0004
_ALWAYS_NOISY_DB, _NEVER_NOISY_DB, _NOISIER_BY_DB = 15, 21, 8
_ENOUGH_BANDWIDTH_HZ = 13000
_OTHER_SPEAKER_DISTANCE = 2.0
_RINGING_DECAY_DB, _DOUBT_DB = 13, 2
_LEAST_VOICED_SHARE, _WORDS_DB = 0.08, 3.5


def usual(values: Sequence[float]) -> float:
    """Return what a speaker's best fifth reaches. Bad recordings may be the most, and must not set the standard."""
    return float(np.percentile(values, 80))


def is_sung(heard: HeardClip) -> bool:
    return heard.sung_share > 0.35


def is_whispered(figures: QualityRecord, pitch: PitchRecord, heard: HeardClip | None) -> bool:
    """Whether the clip has words with next to no pitch."""
    has_words = figures.shape_change_db > _WORDS_DB if heard is None else heard.voice_s > max(0.2, heard.voiceless_s)
    return has_words and pitch.voiced_share < _LEAST_VOICED_SHARE


def find_reverberant(
    clips: Sequence[Clip], measured: Mapping[str, QualityRecord], heard: Mapping[str, HeardClip]
) -> set[str]:
    """Return the ids of the clips with reverberation. Where a clip leaves doubt, its recording decides."""
    rooms: defaultdict[tuple[str, str | None], dict[str, float]] = defaultdict(dict)
    for clip in clips:
        figures, events = measured[clip.digest], heard.get(clip.digest)
        if not events or figures.decay_db is None or is_sung(events):  # notes fade slowly too
            continue
        # A ringing room sounds a little like music.
        if events.music < (0.5 if figures.decay_db < _RINGING_DECAY_DB else MUSIC_LIKELY):
            # Dereverberation leaves the ripple, which alone is no reason to exclude a clip.
            ripple_db = 0 if "dereverberated" in (clip.cleaned or ()) else figures.ripple_db
            rooms[clip.source, clip.heard_as][clip.id] = reverb_db(figures.decay_db, ripple_db)
    found = set[str]()
    for room in rooms.values():
        median_db = np.clip(np.median(list(room.values())), -_DOUBT_DB, _DOUBT_DB)
        found.update(identifier for identifier, own_db in room.items() if own_db + median_db > 0)
    return found


def raised_flags(
    clip: Clip, figures: QualityRecord, pitch: PitchRecord, heard: HeardClip | None, usual_snr_db: float, rings: bool
) -> set[str]:
    """Return the flags that need no comparison with other clips' voices, bandwidths or takes."""
    held_note = pitch.voiced_share > 0.95  # it dwells near its crests
    # A short clip may hold no pause at all, and gets the benefit of the doubt.
    least_db = min(usual_snr_db - _NOISIER_BY_DB, _NEVER_NOISY_DB) - 4 * (clip.duration < 2.5)
    raised = {
        "clipped": clip.clipped_share > _CLIPPED_SHARE or (figures.clipping > 0 and not held_note),
        "noisy": figures.snr_db < max(least_db, _ALWAYS_NOISY_DB),
        "hum": figures.hum_db is not None,
        "unvoiced": pitch.voiced_share < _LEAST_VOICED_SHARE and not is_whispered(figures, pitch, heard),
    }
    if heard:
        raised["no-voice"] = heard.voice_s < 0.1 or heard.voiceless_s > 1
        raised["reverb"] = rings and not held_note and not raised["no-voice"]
        raised["music"] = heard.music > MUSIC_LIKELY and not raised["reverb"]
    return {name for name, is_raised in raised.items() if is_raised}


def is_narrow(figures: QualityRecord, usual_hz: float) -> bool:
    return figures.bandwidth_hz < 0.7 * min(usual_hz, _ENOUGH_BANDWIDTH_HZ)


def is_far(distance: float, figures: QualityRecord, flags: set[str]) -> bool:
    """Judge without the speaker model whether this is someone else. Noise and dullness both mislead it."""
    is_dull = "narrowband" in flags and figures.bandwidth_hz < 6500
    return distance > _OTHER_SPEAKER_DISTANCE * (1.3 if "noisy" in flags else 1) and not is_dull

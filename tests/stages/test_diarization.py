"""Telling people apart, on embeddings whose owners are known. No model is needed."""

import numpy as np
import pytest

from vcprep.stages.diarize import clustering
from vcprep.stages.diarize.labels import SEVERAL, STRANGER
from vcprep.stages.diarize.records import Roster
from vcprep.stages.diarize.segmentation import SEGMENT
from vcprep.stages.diarize.speakers import Diarization


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def people(number, likeness=0.0, seed=0):
    own, shared = np.split(np.linalg.qr(np.random.default_rng(seed).normal(size=(192, number + 1)))[0].T, [number])
    return likeness**0.5 * shared + (1 - likeness) ** 0.5 * own


def spoken(centres, agreement=0.55, seed=0, frames=130, **fields):
    segments = np.zeros(len(centres), SEGMENT)
    noise = unit(np.random.default_rng(seed).normal(size=np.shape(centres)))
    segments["voice"] = unit(agreement**0.5 * unit(np.array(centres)) + (1 - agreement) ** 0.5 * noise)
    segments["start"] = np.arange(len(centres)) * (frames + 20)
    segments["end"] = segments["start"] + frames
    for name, value in ({"periodic": 0.3, "rise_db": 40} | fields).items():
        segments[name] = value
    return segments


def diarization_of(*recordings):
    return Diarization(recordings.__getitem__, len(recordings))


def labels(diarization, recording=0, step=150):
    return [turn.label for turn in diarization.turns(recording) for _ in range(turn.start, turn.end, step)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("likeness", "agreement"), [(0, 0.8), (0, 0.38), (0.55, 0.75), (0.45, 0.5)])
def test_the_threshold_follows_the_recordings(likeness, agreement, seed):
    """No one cosine would do: two people's segments in the third case are nearer than one person's in the second."""
    owners = np.repeat(np.random.default_rng(seed).choice(4, 60, p=[0.55, 0.15, 0.15, 0.15]), 3)
    diarization = diarization_of(spoken(people(4, likeness, seed)[owners], agreement, seed))
    pairs = set(zip(owners, labels(diarization), strict=True))
    assert len(diarization.people) == 4 == len({pair for pair in pairs if pair[1] != SEVERAL})
    assert labels(diarization).count(SEVERAL) <= 5
    assert (0, diarization.people[0]) in pairs


def test_people_whom_one_sample_misses_are_found_without_comparing_all_pairs(monkeypatch):
    monkeypatch.setattr(clustering, "_SAMPLE", 100)
    sizes, cluster = [], clustering._cluster
    monkeypatch.setattr(clustering, "_cluster", lambda sample: sizes.append(len(sample)) or cluster(sample))
    centres = people(6)
    diarization = diarization_of(*(spoken([centres[n]] * (8 if n else 3000), seed=n) for n in range(6)))
    assert len(diarization.people) == 6
    assert max(sizes) <= 100


def test_a_stranger_and_two_at_once_are_nobody_s():
    host, guest, stranger = people(3)
    said = [host] * 12 + [guest] * 6 + [host + guest] + [host] * 4 + [stranger] + [host] * 4
    found = labels(diarization_of(spoken(said, 0.7)))
    assert (found[18], found[23]) == (SEVERAL, STRANGER)
    assert len(set(found[:12] + found[19:23] + found[24:])) == 1


def test_a_word_too_short_to_tell_goes_with_its_turn():
    segments = spoken([people(1)[0]] * 20)
    segments["end"][7], segments["voice"][7] = segments["start"][7] + 12, people(1, seed=5)[0]
    assert {turn.label for turn in diarization_of(segments).turns(0)} == {0}


def test_copies_of_one_odd_phrase_make_no_second_person():
    usual = spoken([people(1)[0]] * 60, 0.45)
    assert len(diarization_of(usual, *[usual[3:4]] * 5).people) == 1


@pytest.mark.parametrize("manner", [{"periodic": 0.08}, {"singing": 0.9}, {"level_db": 10}, {}])
def test_another_manner_or_occasion_may_be_the_same_person(manner):
    usual, other = people(2, 0.33 if manner else 0.48)
    assert len(set(diarization_of(spoken([usual] * 30), spoken([other] * 15, seed=1, **manner)).family)) == 1


def test_two_who_answer_each_other_are_two_however_alike():
    assert len(set(diarization_of(spoken(people(2, 0.48)[[0, 0, 0, 1, 1] * 8])).family)) == 2


def test_the_chatter_of_a_crowd_is_no_voice_even_when_there_is_most_of_it():
    host, crowd = people(2)
    diarization = diarization_of(spoken([host] * 10), spoken([crowd] * 40, 0.25, rise_db=6))
    assert [round(diarization.seconds[number]) for number in diarization.people] == [13]
    assert list(diarization.turns(1)) == []


def test_names_stay_when_someone_else_comes_to_speak_most():
    first, second, third = people(3)
    old, roster = [spoken([first] * 20), spoken([second] * 10, seed=1)], Roster()
    assert list(diarization_of(*old).name(roster).values()) == ["person-1", "person-2"]
    more = diarization_of(*old, spoken([second] * 30, seed=2), spoken([third] * 60, seed=3))
    assert list(more.name(roster).values()) == ["person-3", "person-2", "person-1"]

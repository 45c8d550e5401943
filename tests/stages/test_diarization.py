"""Telling people apart, on embeddings whose owners are known. No model is needed."""

import numpy as np
import pytest

from vcprep.stages.diarize import clustering
from vcprep.stages.diarize.edges import SpeakerTurn, without_edges
from vcprep.stages.diarize.labels import OVERLAP, STRANGER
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
    for name, value in (
        {"periodic": 0.3, "rise_db": 40, "local_speaker": 1, "window": segments["start"][:, None]} | fields
    ).items():
        segments[name] = value
    return segments


def diarization_of(*recordings):
    return Diarization(recordings.__getitem__, len(recordings))


def labels(diarization, strict=True):
    """Return the label in the middle of each segment of the first recording."""
    turns = diarization.turns(0, strict=strict)
    return [next(turn.label for turn in turns if at < turn.end) for at in range(65, turns[-1].end, 150)]


def voted(owners):
    """Return the fields with which the segmentation model tells these speakers apart."""
    return {"window": 0, "local_speaker": 1 + np.array(owners)[:, None]}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("likeness", "agreement"), [(0, 0.8), (0, 0.38), (0.55, 0.75), (0.45, 0.5)])
def test_similarity_allows_for_noise(likeness, agreement, seed):
    """No one cosine would do: two people's segments in the third case are nearer than one person's in the second."""
    owners = np.repeat(np.random.default_rng(seed).choice(4, 60, p=[0.55, 0.15, 0.15, 0.15]), 3)
    diarization = diarization_of(spoken(people(4, likeness, seed)[owners], agreement, seed))
    pairs = set(zip(owners, labels(diarization), strict=True))
    assert len(diarization.people) == 4 == len({pair for pair in pairs if pair[1] != OVERLAP})
    assert labels(diarization).count(OVERLAP) <= 5
    assert (0, diarization.people[0]) in pairs


def test_speakers_are_followed_from_batch_to_batch_without_comparing_all_pairs(monkeypatch):
    sizes, merge = [], clustering._merge
    monkeypatch.setattr(clustering, "_merge", lambda rows, odds: sizes.append(len(rows)) or merge(rows, odds))
    centres = people(6)
    diarization = diarization_of(*(spoken([centres[0]] * 300 + [centres[n]] * 8, seed=n) for n in range(1, 6)))
    assert list(diarization.speakers().values()) == pytest.approx([1950] + [10.4] * 5)
    assert max(sizes) < 500


def test_the_segmentation_model_parts_two_whom_the_embeddings_would_join():
    owners = [0, 0, 0, 1, 1] * 8
    said = people(2, 0.69)[owners]
    assert len(diarization_of(spoken(said, 0.7)).speakers()) == 1
    assert labels(diarization_of(spoken(said, 0.7, **voted(owners))), strict=False).count(1) >= 14


def test_two_voices_between_which_it_never_hears_a_change_are_one_person():
    said = people(2, 0.56)[[0, 0, 1] * 20]
    assert len(diarization_of(spoken(said, 0.7, **voted([0] * 60))).speakers()) == 1


def test_a_singer_s_registers_are_one_person():
    owners = [0, 0, 0, 1, 1] * 8
    assert len(diarization_of(spoken(people(2, 0.58)[owners], 0.7, **voted(owners), singing=0.9)).speakers()) == 1


def test_a_change_of_microphone_within_a_recording_is_no_second_person():
    owners = [0] * 8 + [1] * 8 + [0] * 8
    said = people(2, 0.58)[owners]
    assert len(diarization_of(spoken(said, 0.7, **voted(owners))).speakers()) == 2
    assert len(diarization_of(spoken(said, 0.7, **voted(owners), treble_db=-25 * np.array(owners))).speakers()) == 1


@pytest.mark.parametrize(("likeliest", "rise_db", "expected"), [(0.15, 40, 0), (0.9, 40, OVERLAP), (0.55, 12, 0)])
def test_a_faint_sign_of_overlap_counts_only_near_a_clear_one_that_is_not_noise(likeliest, rise_db, expected):
    segments = spoken([people(1)[0]] * 12, 0.7, rise_db=rise_db)
    segments["overlap"][[2, 8]], segments["voice"][[2, 8]] = (likeliest, 0.15), 0
    assert labels(diarization_of(segments))[8] == expected


def test_back_channels_and_changes_with_no_pause_count_as_overlap():
    spans = [(0, 300, 0), (300, 600, 1), (620, 660, 0), (680, 900, 1), (950, 1200, 0)]
    turns = [SpeakerTurn(start, end, label, end - start) for start, end, label in spans]
    assert [turn[:3] for turn in without_edges(turns, np.arange(2), strict=True)] == [
        *((0, 278, 0), (278, 322, OVERLAP), (322, 600, 1)),
        *((618, 662, OVERLAP), *spans[3:]),
    ]


def test_someone_alike_on_another_occasion_is_not_surely_another():
    host, guest = people(2, 0.48)
    for owners, is_sure in (([0] * 20 + [1] * 8, False), ([0, 0, 0, 1, 1] * 6, True)):
        said = [*np.array([host, guest])[owners], *[people(1, seed=7)[0]] * 4]
        found = diarization_of(spoken(said, 0.7, **(voted(owners + [2] * 4) if is_sure else {})))
        main, second, third = found.speakers()
        assert (found.is_surely_another(second, main), found.is_surely_another(third, main)) == (is_sure, True)


def test_no_one_clearly_speaks_most_unless_they_lead_by_half():
    assert len(diarization_of(spoken(people(3)[[0] * 12 + [1] * 10 + [2] * 4])).contenders()) == 2
    assert len(diarization_of(spoken(people(3)[[0] * 18 + [1] * 10 + [2] * 4])).contenders()) == 1


def test_a_recording_is_a_conversation_only_if_a_second_person_is_in_it():
    found = diarization_of(spoken(people(2)[[0] * 10]), spoken(people(2)[[0] * 6 + [1] * 6], seed=1))
    assert [found.is_conversation(index) for index in range(2)] == [False, True]


def test_a_single_word_is_still_someone():
    assert labels(diarization_of(spoken(people(1)))) == [0]


def test_a_stranger_and_two_at_once_are_nobody_s():
    host, guest, stranger = people(3)
    said = [host] * 12 + [guest] * 6 + [host + guest] + [host] * 4 + [stranger] + [host] * 4
    found = labels(diarization_of(spoken(said, 0.7)))
    assert (found[18], found[23]) == (OVERLAP, STRANGER)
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

"""A quick, seeded share of what `make fuzz` does, and the inputs that it has found."""

import random

import parsers
import pytest


@pytest.mark.parametrize("parser", parsers.SEEDS)
def test_mangled_input_gives_a_result_or_a_message(parser):
    chance, seeds = random.Random(0), parsers.SEEDS[parser]
    for _ in range(1500):
        data, other = bytearray(chance.choice(seeds)), chance.choice(seeds)
        for _ in range(chance.randint(0, 3)):
            at, taken = chance.randrange(len(data) + 1), chance.randrange(len(other))
            data[at : at + chance.randint(0, 6)] = other[taken : taken + chance.randint(0, 6)]
        parser(bytes(data[: chance.choice([None, chance.randrange(len(data) + 1)])]))  # it asserts what must hold

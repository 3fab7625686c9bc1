"""A game made up from a seed, which keeps a plain ledger of all that it has paid out."""

import random
import struct
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from support.puppet import agent


class Entry(NamedTuple):
    """An episode of one agent, or of one group."""

    behavior: str
    team: int
    place: int
    number: int  # how many episodes its place had played before
    lesson: int
    turn: int  # in which it ended
    reward: float
    length: int
    result: int | None = None  # None if it was interrupted


@dataclass
class Ledger:
    agents: list = field(default_factory=list)
    groups: list = field(default_factory=list)
    steps: list = field(default_factory=list)  # (behavior, team, turn) of each step
    lessons: dict = field(default_factory=dict)  # the turn whose reply brought each lesson


class LedgerGame:
    """Each place holds one agent or one group, which plays episode after episode."""

    def __init__(self, seed):
        self.seed, draw = seed, random.Random(seed)
        self.places, self.group_sizes = [], {}
        for behavior in ["Alpha", "Beta", "Gamma"][: draw.randint(1, 3)]:
            self.group_sizes[behavior] = draw.choice([0, 0, 2, 4])
            copies = draw.randint(1, 3)
            teams = draw.choice([[0], [0, 1]])
            self.places += [(behavior, team) for team in teams for _ in range(copies)]

    def script(self, turns=None):
        """Return a script that plays the same episodes every time, and fills `ledger` anew."""

        def play(game):
            self.ledger, self._lesson = Ledger(), 0
            places = [self._play_place(place) for place in range(len(self.places))]
            for self._turn in range(turns) if turns else count():
                agents = {}
                for (behavior, team), place in zip(self.places, places, strict=True):
                    agents.setdefault(f"{behavior}?team={team}", []).extend(next(place))
                game.step(agents)
                if message := game.rl_input().side_channel:
                    self._lesson = round(*struct.unpack("<f", message[-4:]))
                    self.ledger.lessons[self._lesson] = self._turn

        return play

    def _play_place(self, place):
        """Yield the place's entries of each turn. An episode begins in the turn of the last end."""
        behavior, team = self.places[place]
        size, draw = self.group_sizes[behavior], random.Random(f"{self.seed} {place}")
        group, entries = place + 1 if size else 0, []
        for number in count():
            length, is_interrupted = draw.randint(2, 12), draw.random() < 0.15
            stays = {100 * place + n: draw.randint(1, length) for n in range(1, size)}
            stays[100 * place] = length  # The others may leave early.
            own, shared, lesson = dict.fromkeys(stays, 0.0), 0.0, self._lesson
            for age in range(length + 1):
                bonus = draw.randint(-4, 4) / 2 if size and age else 0.0
                bonus = draw.choice([-2.0, 1.0]) if size and age == length else bonus
                shared += bonus
                label = behavior, team, place, number, lesson, self._turn
                for id_, stay in stays.items():
                    if age > stay:
                        continue
                    reward, done = draw.randint(-4, 4) / 4, age == stay
                    own[id_] += reward
                    flags = {"done": done, "interrupted": is_interrupted and age == length}
                    entries.append(agent(id_, reward=reward, group=(group, bonus), **flags))
                    if age:
                        self.ledger.steps.append((behavior, team, self._turn))
                    if done:
                        self.ledger.agents.append(Entry(*label, own[id_], stay))
                if age == length:
                    last = bonus or reward
                    result = None if is_interrupted else (last > 0) - (last < 0)
                    self.ledger.groups.append(Entry(*label, shared, length, result))
                else:
                    yield entries
                    entries = []

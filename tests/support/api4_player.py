"""Plays a game as a build of ML-Agents 0.4 does, and builds the messages for it.

    python -m support.api4_player --port 5005 --brains Guesser,Pusher --academy-steps 12

Each brain has three agents, with a step limit of 5. A right answer pays the parameter `prize`.

| Brain | Observes | Should answer |
|---|---|---|
| Guesser | a discrete state, 0 to 3 | that state |
| Pusher | -1 or 1, stacked twice | a continuous action with the sign of the newer; else it dies |
| Looker | a colour and a grey JPEG with one bright quarter | that quarter |

A Heuristic brain, Watcher, always broadcasts one agent's entries and must get no actions.
"""

import argparse
import io
import random
from typing import NamedTuple

import grpc
from PIL import Image

from support import fields

METHOD = "/communicator_objects.UnityToExternal/Exchange"
STEP, RESET = 0, 1
HEURISTIC, EXTERNAL = 1, 2
STEP_LIMIT = 5


def brain(name, vector=1, stack=1, states=0, actions=1, choices=0, cameras=(), kind=EXTERNAL):
    """Announce a brain. `states` makes its vector discrete, and `choices` its action."""
    return {
        1: states or vector,
        2: stack,
        3: choices or actions,
        4: [{1: width, 2: height, 3: grey} for width, height, grey in cameras],
        5: [""] * (choices or actions),
        6: not choices,
        7: not states,
        8: name,
        9: kind,
    }


def hello(brains, parameters=(), version="API-4"):
    defaults = [{1: name, 2: float(value)} for name, value in dict(parameters).items()]
    return {2: {1: "Academy", 2: version, 5: brains, 6: {1: defaults}}}


def entry(id_, vector=(0,), pictures=(), reward=0, done=False, time_is_up=False):
    return {
        1: fields.pack_floats(vector),
        2: list(pictures),
        7: float(reward),
        8: done or time_is_up,
        9: time_is_up,
        10: id_,
    }


def step(entries, global_done=False):
    return {1: {1: global_done, 2: [{1: name, 2: {1: entries[name]}} for name in entries]}}


def jpeg(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=95)
    return file.getvalue()


class RLInput(NamedTuple):
    command: int
    actions: dict
    parameters: dict
    is_training: bool


def read_rl_input(reply):
    rl_input = fields.inner(reply, 1)
    actions = {}
    for name, entries in fields.pairs(rl_input, 1, b"").items():
        decoded = [fields.decode(action) for action in fields.decode(entries)[1]]
        assert all(action.keys() <= {1, 2, 3} for action in decoded), "a field unknown to API-4"
        actions[name] = [fields.unpack_floats(action, 1) for action in decoded]
    parameters = fields.pairs(fields.decode(fields.last(rl_input, 2, b"")), 1, 0.0)
    return RLInput(
        fields.last(rl_input, 4, STEP), actions, parameters, bool(fields.last(rl_input, 3, 0))
    )


class Guesser:
    announcement = brain("Guesser", states=4, choices=4)

    def __init__(self, id_):
        self.id, self.reward, self.done, self.time_is_up = id_, 0, False, False
        self.reset()

    def reset(self):
        self.age, self.cues = 0, [0, self.deal()]

    def deal(self):
        return random.randrange(4)

    def observe(self):
        return {"vector": self.cues[-1:]}

    def is_right(self, action):
        return action == [self.cues[-1]]

    def act(self, action, prize):
        self.reward += prize * self.is_right(action)
        self.cues, self.age = [self.cues[-1], self.deal()], self.age + 1
        self.time_is_up = self.age == STEP_LIMIT and not self.done

    def report(self):
        if self.done or self.time_is_up:
            self.reset()  # first, so that the last observation is never seen
        outcome = {"reward": self.reward, "done": self.done, "time_is_up": self.time_is_up}
        self.reward, self.done, self.time_is_up = 0, False, False
        return entry(self.id, **self.observe(), **outcome)


class Pusher(Guesser):
    announcement = brain("Pusher", vector=1, stack=2, actions=1)

    def deal(self):
        return random.choice([-1, 1])

    def observe(self):
        return {"vector": self.cues}

    def is_right(self, action):
        (push,) = action
        self.done = push * self.cues[-1] <= 0
        return not self.done


class Looker(Guesser):
    announcement = brain("Looker", vector=0, choices=4, cameras=[(24, 20, False), (24, 20, True)])

    def observe(self):
        top, left = 10 * (self.cues[-1] // 2), 12 * (self.cues[-1] % 2)
        image = Image.new("RGB", (24, 20))
        image.paste((255, 200, 40), (left, top, left + 12, top + 10))
        return {"vector": [], "pictures": [jpeg(image)] * 2}


KINDS = {kind.__name__: kind for kind in (Guesser, Pusher, Looker)}


def play(exchange, names, academy_steps):
    """Play in the order of events of the Academy of ML-Agents 0.4."""
    parameters = {"prize": 1.0}
    brains = [*(KINDS[name].announcement for name in names), brain("Watcher", kind=HEURISTIC)]
    random.seed(fields.last(fields.inner(exchange(hello(brains, parameters)), 2), 1, 0))
    exchange(None)  # Its reset parameters are not applied.

    ids = iter(range(-1000, 0, 14))
    agents = {name: [KINDS[name](next(ids)) for _ in range(3)] for name in names}
    everyone, age = [agent for name in names for agent in agents[name]], 0
    while True:
        if global_done := age == academy_steps:
            age = 0
            for agent in everyone:
                agent.time_is_up = True
        entries = {name: [agent.report() for agent in agents[name]] for name in names}
        rl_input = read_rl_input(exchange(step(entries | {"Watcher": [entry(8)]}, global_done)))
        if rl_input.command == RESET:
            parameters, age = parameters | rl_input.parameters, 0
            for agent in everyone:
                agent.reset()
                agent.reward = -100  # left over from the step that was cut short
            continue
        assert rl_input.actions.keys() == set(names)
        for name in names:
            for agent, action in zip(agents[name], rl_input.actions[name], strict=True):
                agent.act(action, parameters["prize"])
        age += 1


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--brains", default="Guesser")
    parser.add_argument("--academy-steps", type=int)
    options, _ = parser.parse_known_args()
    channel = grpc.insecure_channel(f"127.0.0.1:{options.port}", [("grpc.enable_http_proxy", 0)])
    call = channel.unary_unary(METHOD)

    def exchange(output):
        answer = fields.decode(call(fields.encode({1: {1: 200}, 2: output})))
        if fields.inner(answer, 1)[1] != [200]:
            raise SystemExit
        return fields.inner(answer, 3)

    with channel:
        play(exchange, options.brains.split(","), options.academy_steps)


if __name__ == "__main__":
    main()

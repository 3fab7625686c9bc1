"""Runs `brainforge train` in this process against a game that the test writes as a function.

    def script(game):
        while True:
            [action] = game.ask({"Ball": [agent(7, vector(1, 2))]})["Ball"]

    outcome = train(folder, script, max_steps=100)

The script plays the Editor's part from a thread. The game closes when the script returns, and the
script is stopped when the trainer closes.
"""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import patch

import yaml

from brainforge.trainers.checkpoints.checkpoint import Checkpoint
from brainforge.unity_envs.players import manager
from support.cli import call
from support.puppet import PATIENCE, Puppet

SMALL = {
    "hyperparameters": {"batch_size": 32, "buffer_size": 128},
    "network_settings": {"hidden_units": 8, "num_layers": 2, "normalize": True},
    "summary_freq": 100,
}


class _TrainerClosed(Exception):
    pass


class Game(Puppet):
    def send_bytes(self, request):
        exchange = self.channel.unary_unary(self.method)
        self._call = exchange.future(request, timeout=PATIENCE, wait_for_ready=True)

    def await_turn(self):
        if self.answer()[0] != 200:
            raise _TrainerClosed

    def ask(self, agents, side_channel=b""):
        """The actions of each behaviour."""
        self.step(agents, side_channel)
        return {key.split("?")[0]: actions for key, actions in self.rl_input().actions.items()}


def train(folder, script, *flags, parameters=None, **settings):
    """`settings` replace the sections of `SMALL`, for every behaviour."""
    config = {"default_settings": SMALL | settings, "environment_parameters": parameters}
    (folder / "game.yaml").write_text(yaml.safe_dump(config))
    return play(folder, script, "train", "game.yaml", *flags)


def play(folder, script, *arguments):
    """Run any command that connects to a game."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (
        patch.multiple(manager, EDITOR_PORT=port, API4_EDITOR_PORT=0),
        ThreadPoolExecutor() as thread,
    ):
        played = thread.submit(_play, script, port)
        outcome = call(folder, *arguments, "--seed", 1, "--base-port", 0)
    played.result()
    return outcome


def _play(script, port):
    game = Game(None, port)
    with game.channel, suppress(_TrainerClosed):
        script(game.shake_hands())
        game.exchange(status=400)


def latest(folder, behavior="Ball"):
    return Checkpoint.load(folder / "results" / "ppo" / behavior / "checkpoint.npz")

"""Gives each of two players its own gravity, and listens to each, over side channels.

Your channels have ids of their own, which your C# registers too. These two use Unity's ids and
formats, because the built-in scenes speak those.
"""

from uuid import UUID

import brainforge

heard: dict[tuple[int, str], float] = {}


class Gravity(brainforge.SideChannel):
    def __init__(self, gravity: float) -> None:
        super().__init__(UUID("534c891e-810f-11ea-a9d0-822485860400"))
        message = brainforge.OutgoingMessage()
        message.write_string("gravity")
        message.write_int32(0)  # a constant, not a sampler
        message.write_float32(gravity)
        self.queue_message_to_send(message)

    def on_message_received(self, message: brainforge.IncomingMessage) -> None:
        """The game never answers."""


class Listener(brainforge.SideChannel):
    def __init__(self, player: int) -> None:
        super().__init__(UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520"))
        self.player = player

    def on_message_received(self, message: brainforge.IncomingMessage) -> None:
        name = message.read_string()
        heard[self.player, name] = message.read_float32()


def channels_of(player: int) -> list[brainforge.SideChannel]:
    return [Gravity(5.0 + 10.0 * player), Listener(player)]


brainforge.train(
    scene="ball",
    run_id="channels",
    num_envs=2,
    max_steps=2000,
    base_port=0,
    side_channels=channels_of,
)
for (player, name), value in sorted(heard.items()):
    print(f"player {player} last sent {name}: {value:g}")

"""A user's own side channels, with several players and with replaced ones."""

import uuid

import pytest

from brainforge import OutgoingMessage, SideChannel, UserError
from support.puppet import Api4Puppet, agent, frame, ports_of, text
from support.waiting import wait_until

ID = "0b5f3c1e-7a52-4d0c-9a11-3e6f2d8c4b70"
BALL = {"Ball": [agent(0)]}


class Chat(SideChannel):
    def __init__(self, *opening):
        super().__init__(uuid.UUID(ID))
        self.received = []
        for line in opening:
            self.say(line)

    def say(self, line):
        message = OutgoingMessage()
        message.write_string(line)
        self.queue_message_to_send(message)

    def on_message_received(self, message):
        self.received.append(message.read_string())


def said(line):
    return frame(ID, text(line))


def next_frames(puppet):
    puppet.play(BALL)
    return puppet.rl_input().side_channel


def replace(stage, puppet):
    puppet.play(BALL)
    puppet.exit(3)
    stage.next_event()
    return stage.next_puppet().shake_hands()


def test_a_shared_channel_sends_to_and_receives_from_every_player_once(stage, log):
    chat = Chat("level 1")
    stage.open(num_envs=2, side_channels=[chat])
    early, late = stage.all_puppets()
    early.shake_hands().play(BALL, said("I am early"))
    chat.say("level 2")

    assert early.first_rl_input.side_channel.endswith(said("level 1"))
    assert next_frames(early) == said("level 2")
    assert late.shake_hands().first_rl_input.side_channel.endswith(
        said("level 1") + said("level 2")
    )
    assert next_frames(early) == next_frames(late) == b""
    late.play(BALL, said("I am late"))
    assert chat.received == ["I am early", "I am late"]
    assert "Ignoring" not in log.text


def test_no_messages_pile_up_for_a_retired_player(stage):
    chat = Chat("level 1")
    stage.open(num_envs=2, side_channels=[chat])
    kept = stage.all_puppets()[0].shake_hands()
    stage.pool.resize(1)
    chat.say("drop a crate")
    wait_until(lambda: kept.play(BALL) and len(ports_of(stage.pool)) == 1)
    stage.pool.resize(2)
    frames = stage.next_puppet().shake_hands().first_rl_input.side_channel
    assert frames.endswith(said("level 1")) and frames.count(uuid.UUID(ID).bytes_le) == 1


def test_a_replacement_gets_the_opening_again_but_no_message_that_was_delivered(stage):
    chat = Chat("level 1")
    puppet = stage.start(side_channels=[chat])
    chat.say("drop a crate")
    frames = replace(stage, puppet).first_rl_input.side_channel
    assert frames.endswith(said("level 1"))
    assert frames.count(uuid.UUID(ID).bytes_le) == 1


def test_a_function_makes_channels_for_each_player_and_each_replacement(stage):
    made = []

    def make(player):
        made.append(Chat(f"player {player}, channel {len(made)}"))
        return made[-1:]

    stage.open(num_envs=2, side_channels=make)
    first, second = [puppet.shake_hands() for puppet in stage.all_puppets()]
    replacement = replace(stage, second)
    replacement.play(BALL, said("hello"))

    assert first.first_rl_input.side_channel.endswith(said("player 0, channel 0"))
    assert replacement.first_rl_input.side_channel.endswith(said("player 1, channel 2"))
    assert [chat.received for chat in made] == [[], [], ["hello"]]


def test_a_channels_own_error_is_not_blamed_on_the_game(stage):
    chat = Chat()
    chat.on_message_received = lambda message: int("mine")
    with pytest.raises(ValueError, match="mine"):
        stage.start(side_channels=[chat]).play(BALL, said("hello"))


@pytest.mark.parametrize(
    ("channels", "message"),
    [([Chat(), Chat()], f"Two side channels have the id {ID}"), ([Chat], "Give instances")],
)
def test_bad_channels_are_refused(stage, channels, message):
    with pytest.raises(UserError, match=message):
        stage.open(side_channels=channels)


def test_a_game_too_old_for_side_channels_is_refused(stage):
    stage.open(side_channels=[Chat()])
    with pytest.raises(UserError, match="have no side channels"):
        stage.next_puppet(kind=Api4Puppet).shake_hands()

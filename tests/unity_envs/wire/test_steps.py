"""The handshake, agents' entries, and the way of actions back to them."""

from threading import Event

import numpy as np
import pytest

from brainforge.config.errors import UserError
from brainforge.unity_envs.steps import PLAYER_SHIFT, Actions
from support import fields
from support.puppet import (
    RESET,
    STEP,
    action_spec,
    agent,
    idle_actions,
    old_action_spec,
    ports_of,
    raw,
    vector,
)
from support.waiting import wait_until


def actions(continuous=None, discrete=None):
    count = len(continuous or discrete)
    return Actions(
        np.array(continuous or [[]] * count, np.float32),
        np.array(discrete or [[]] * count, np.int32),
    )


def echo(turn):
    """Each agent's action is its first observation."""
    return {
        steps.brain: actions(steps.observations[0][:, :1].tolist())
        for steps in turn.steps
        if not steps.done
    }


def received(puppet):
    return {
        key: [each.continuous[0] for each in sent]
        for key, sent in puppet.rl_input().actions.items()
    }


@pytest.mark.parametrize(
    ("api", "package"),
    [
        ("1.0.0", "1.0.8"),
        ("1.1.0", "1.4.0-preview"),
        ("1.2.0", "1.6.0-preview"),
        ("1.3.0", "1.7.2-preview"),
        ("1.4.0", "1.8.1-preview"),
        ("1.5.0", "4.0.0"),
    ],
)
def test_every_api_version_gets_a_whole_handshake(stage, api, package):
    stage.open(seed=42, num_areas=3)
    puppet = stage.next_puppet().shake_hands(api, package)

    hello = puppet.trainer_hello
    assert (hello[1], hello[2], hello[3], hello[5]) == ([42], [b"1.5.0"], [b"1.1.0"], [3])
    # All capabilities but 5, the usage telemetry.
    assert fields.inner(hello, 4) == {number: [1] for number in (1, 2, 3, 4, 6, 7)}
    assert puppet.first_rl_input.command == RESET
    assert puppet.play({"Ball": [agent(0)]}).steps[0].brain.package_version == package


@pytest.mark.parametrize("version", ["API-11", "API-12", "0.16.0", "2.0.0"])
def test_another_protocol_version_is_named(stage, version):
    stage.open()
    with pytest.raises(UserError, match=f"'{version}'.*package 1.0 or later"):
        stage.next_puppet().shake_hands(version)


@pytest.mark.parametrize(
    ("announced", "spec", "sent", "combined"),
    [
        (old_action_spec([2], True), (2, ()), actions([[0.5, -3]]), [0.5, -3]),
        (old_action_spec([3, 5], False), (0, (3, 5)), actions(None, [[2, 4]]), [2, 4]),
        (old_action_spec([3], False) | action_spec(), (0, (3,)), actions(None, [[1]]), [1]),
        (action_spec(1, [3, 2]), (1, (3, 2)), actions([[0.25]], [[2, 0]]), [0.25, 2, 0]),
        (action_spec(40), (40, ()), actions([list(range(40))]), list(range(40))),
        (
            action_spec(0, [2, 129, 20_000]),  # varints of one, two and three bytes
            (0, (2, 129, 20_000)),
            actions(None, [[1, 128, 19_999]]),
            [1, 128, 19_999],
        ),
    ],
)
def test_actions_go_out_in_the_old_form_and_the_new(stage, announced, spec, sent, combined):
    puppet = stage.start()
    puppet.specs["Ball"] = announced
    (steps,) = puppet.step({"Ball": [agent(0)]}).steps
    assert tuple(steps.brain.spec.action_spec) == spec

    stage.pool.reply({steps.brain: sent})

    action = (combined, combined[: spec[0]], combined[spec[0] :])
    assert puppet.rl_input() == (STEP, {"Ball?team=0": [action]}, b"")


def test_terminals_come_first_with_all_their_columns_and_get_no_action(stage):
    puppet = stage.start()
    turn = puppet.step(
        {
            "Ball": [
                agent(4, vector(40, 1), reward=0.5, group=(2, 3)),
                agent(0, vector(0, 2), reward=-1, done=True),
                agent(0, vector(10, 3)),
                agent(300, vector(30, 4), reward=2, done=True, interrupted=True, group=(1, -1)),
            ]
        }
    )
    ended, deciding = turn.steps

    assert (ended.done, deciding.done) == (True, False)
    assert (ended.ids.tolist(), deciding.ids.tolist()) == ([0, 300], [4, 0])
    assert ended.observations[0].tolist() == [[0, 2], [30, 4]]
    assert (ended.rewards.tolist(), deciding.rewards.tolist()) == ([-1, 2], [0.5, 0])
    assert ended.interrupted.tolist() == [False, True]
    assert (ended.group_ids.tolist(), ended.group_rewards.tolist()) == ([0, 1], [0, -1])
    assert (deciding.group_ids.tolist(), deciding.group_rewards.tolist()) == ([2, 0], [3, 0])
    stage.pool.reply(echo(turn))
    assert received(puppet) == {"Ball?team=0": [40, 10]}


@pytest.mark.parametrize("entries", [[], [agent(1, done=True)]], ids=["empty", "terminal"])
def test_a_step_without_decisions_is_answered_with_an_empty_rl_input(stage, entries):
    puppet = stage.start()
    turn = puppet.play({"Ball": entries, "NeverAnnounced": []})
    assert [steps.done for steps in turn.steps] == [True] * len(entries)
    assert puppet.rl_input() == (STEP, {}, b"")


def test_a_mask_forbids_and_one_of_another_length_does_not(stage):
    puppet = stage.start()
    puppet.specs["Maze"] = action_spec(0, [2, 3])
    masks = [[1, 0, 0, 1, 1], [], [1, 1]]
    turn = puppet.play({"Maze": [agent(id_, forbidden=mask) for id_, mask in enumerate(masks)]})
    assert turn.steps[0].allowed.tolist() == [[0, 1, 1, 0, 0], [1] * 5, [1] * 5]


def test_a_behaviour_can_appear_late(stage):
    puppet = stage.start()
    (early,) = puppet.play({"Early": [agent(0)], "Late": []}).steps

    turn = puppet.step({"Late": [agent(1, vector(7, 8))], "Early": [agent(0, vector(5))]})

    assert [steps.brain.name for steps in turn.steps] == ["Early", "Late"]
    assert turn.steps[0].brain is early.brain
    stage.pool.reply(echo(turn))
    assert received(puppet) == {"Early?team=0": [5], "Late?team=0": [7]}


def test_teams_are_brains_of_one_name(stage):
    keys = ["Kick Ball?team=-1", "Kick Ball?team=12", "Solo?"]
    turn = stage.start().play({key: [agent(id_)] for id_, key in enumerate(keys)})
    assert [(steps.brain.name, steps.brain.team) for steps in turn.steps] == [
        ("Kick Ball", -1),
        ("Kick Ball", 12),
        ("Solo", 0),
    ]


def test_ready_players_form_one_batch_and_each_gets_its_own_actions(stage):
    pool = stage.open(num_envs=3)
    puppets = [puppet.shake_hands() for puppet in stage.all_puppets()]
    assert [puppet.trainer_hello[1] for puppet in puppets] == [[10], [11], [12]]

    def play_together():
        """Player p has p + 1 runners, which see 10 p + id. Only player 1 has a guard."""
        for index in (2, 0, 1):
            runners = [agent(id_, vector(10 * index + id_)) for id_ in range(index + 1)]
            guards = [agent(9, vector(-1), group=(1, 0))] * (index == 1)
            puppets[index].send_step({"Runner": runners, "Guard": guards})
        turns = []
        while sum(len(steps) for turn in turns for steps in turn.steps) < 7:
            turns.append(stage.next_event())
            pool.reply(echo(turns[-1]))
        assert [received(puppet) for puppet in puppets] == [
            {"Runner?team=0": [0]},
            {"Runner?team=0": [10, 11], "Guard?team=0": [-1]},
            {"Runner?team=0": [20, 21, 22]},
        ]
        return len(turns) == 1 and turns[0]

    guards, runners = sorted(wait_until(play_together).steps, key=len)

    players, ids = np.divmod(runners.ids, 1 << PLAYER_SHIFT)
    assert (10 * players + ids).tolist() == runners.observations[0][:, 0].tolist()
    assert guards.group_ids.tolist() == [(1 << PLAYER_SHIFT) + 1]


def test_players_that_are_slow_booting_or_hung_in_a_call_hold_up_no_other(stage):
    stage.open(num_envs=4)
    slow, quick, _booting, hung = stage.all_puppets()
    for puppet in (slow, quick, hung):
        puppet.shake_hands()
    never = Event()
    stage.callback(never.set)
    half_sent = hung.channel.stream_unary(hung.method).future(iter(never.wait, True))
    brains = {quick.play({"Ball": [agent(0)]}).steps[0].brain for _ in range(3)}
    assert brains == {slow.play({"Ball": [agent(0)]}).steps[0].brain}
    assert not half_sent.done()


def test_a_turn_takes_every_request_that_has_arrived(stage):
    pool = stage.open(editor=True, num_envs=8)
    puppets = [stage.dial(port).shake_hands() for port in ports_of(pool)]
    for puppet in puppets:
        puppet.send_step({"Ball": [agent(0)]})
    for puppet in puppets:
        puppet.await_delivery()
    assert [len(steps) for steps in pool.wait().steps] == [8]


def test_a_reset_abandons_the_round_and_renames_the_agents(stage):
    puppet = stage.start()
    (before,) = puppet.play({"Ball": [agent(5)]}).steps
    stage.pool.reset()

    turn = puppet.step({"Ball": [agent(5)]})

    assert (turn.steps, turn.abandoned) == ([], [before.ids[0] >> PLAYER_SHIFT])
    assert puppet.rl_input() == (RESET, {}, b"")
    (after,) = puppet.play({"Ball": [agent(5)]}).steps
    assert (after.ids.tolist(), after.brain) == ([(1 << PLAYER_SHIFT) + 5], before.brain)
    assert puppet.rl_input().command == STEP


def test_a_reset_in_the_middle_of_a_turn_waits_for_the_next_request(stage):
    puppet = stage.start()
    turn = puppet.step({"Ball": [agent(0)]})
    stage.pool.reset()
    stage.pool.reply(idle_actions(turn))
    assert puppet.rl_input().command == STEP
    assert puppet.step({"Ball": [agent(0)]}).abandoned == [0]


def test_a_reset_before_the_handshake_costs_no_step(stage):
    stage.open().reset()
    assert len(stage.next_puppet().shake_hands().play({"Ball": [agent(0)]}).steps) == 1


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ({"Ball": [agent(0, vector(1), vector(2))]}, r"first had 1 sensors, and now have \[2\]"),
        ({"Ball": [agent(0), agent(1, vector(1, 2))]}, r"'Vector' has the shape \[1\].* 2 numbers"),
        ({"Ball?team=1": [agent(1, vector(1, 2))]}, r"'Ball' differ.*\[1\].*\[2\].*Behavior Name"),
        ({"New": [agent(1, raw([1], [1, 1, 1, 1]))]}, "one to three axes"),
        ({"New": [agent(1, raw([], [9999, 9999]))]}, "at most 16,777,216 numbers"),
        ({"New": [agent(1, raw([1], [-1, -1]))]}, r"the shape \[-1, -1\]"),
    ],
)
def test_observations_that_do_not_fit_are_explained(stage, later, message):
    puppet = stage.start()
    puppet.play({"Ball": [agent(0)]})
    with pytest.raises(UserError, match=message):
        puppet.step(later)


@pytest.mark.parametrize("spec", [(0, []), (1, [0]), (-1, [3]), (0, [2**31 - 1])], ids=str)
def test_actions_that_cannot_be_chosen_are_explained(stage, spec):
    puppet = stage.start()
    puppet.specs["Ball"] = action_spec(*spec)
    with pytest.raises(UserError, match=rf"'Ball' has {spec[0]} continuous.*at least one action"):
        puppet.step({"Ball": [agent(0)]})


def test_an_unannounced_behaviour_is_explained(stage):
    with pytest.raises(UserError, match=r"'Ball\?team=0' without announcing"):
        stage.start().step({"Ball": [agent(0)]}, announce=False)

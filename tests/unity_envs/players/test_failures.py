"""The Editor, players that close, crash or stall, and callers that are not our players."""

import time
from pathlib import Path

import grpc
import pytest

from brainforge.config.errors import UserError
from brainforge.unity_envs.steps import PLAYER_SHIFT
from support.puppet import STEP, agent, idle_actions, ports_of
from support.waiting import is_alive, wait_until

BALL = {"Ball": [agent(0)]}


def start_editor(stage):
    return stage.dial(ports_of(stage.open(editor=True))[0]).shake_hands()


def lose_patience(stage):
    """Shortens the timeout only now, so that a slow machine cannot fail the steps before."""
    stage.set_timeout(1)


def crash(stage, puppet):
    puppet.play(BALL)
    puppet.exit(3)
    return stage.next_event()


def test_the_editor_is_asked_to_press_play_and_told_to_stop(stage, log):
    editor = start_editor(stage)
    assert f"port {editor.port}: press Play" in log.text
    editor.play(BALL)
    editor.send_step(BALL)
    stage.pool.close()
    assert editor.answer() == (400, None)


@pytest.mark.parametrize("start", [start_editor, lambda stage: stage.start()])
def test_a_game_that_is_closed_is_answered_and_ends_the_run(stage, start):
    puppet = start(stage)
    puppet.play(BALL)
    assert not stage.pool.closed
    assert puppet.exchange(status=400) == (400, None)
    assert stage.pool.closed


def test_an_editor_that_stops_without_a_decision_is_explained(stage):
    with pytest.raises(UserError, match=r"left Play mode before any agent.*Decision Requester"):
        start_editor(stage).exchange(status=400)


@pytest.mark.parametrize(
    ("editor", "cure"), [(True, "Press Play"), (False, "Behavior Type is Default")]
)
def test_a_player_that_never_connects_is_explained(stage, editor, cure):
    port = ports_of(stage.open(editor, timeout_wait=1))[0]
    with pytest.raises(UserError, match=f"connect to port {port} within 1 s.*{cure}.*--timeout"):
        stage.next_event()


def test_empty_steps_do_not_hide_that_no_agent_decides(stage):
    puppet = stage.start()
    lose_patience(stage)
    with pytest.raises(UserError, match="no agent asked for a decision within 1 s"):
        wait_until(lambda: puppet.play({"Ball": []}).steps or time.sleep(0.05))


def test_a_long_update_is_not_held_against_a_player(stage):
    puppet = stage.start()
    puppet.play(BALL)
    lose_patience(stage)
    time.sleep(1.1)
    assert stage.pool.wait().abandoned == []


def test_a_player_that_exits_at_the_start_is_not_restarted_and_shows_its_log(stage):
    stage.open()
    puppet = stage.next_puppet()
    Path(puppet.arguments[-1]).write_bytes(b"noise\n" * 1000 + b"\xffNo graphics device\n")
    puppet.exit(7)
    with pytest.raises(UserError, match="exited with code 7 before it played") as caught:
        stage.next_event()
    assert str(caught.value).endswith("No graphics device")
    assert str(caught.value).count("noise") == 9


def test_a_crashed_player_is_replaced_while_the_others_play_on(stage, log):
    stage.open(num_envs=2)
    healthy, doomed = [puppet.shake_hands() for puppet in stage.all_puppets()]
    (before,) = healthy.play(BALL).steps

    assert crash(stage, doomed).abandoned == [1]

    assert "Player 1 exited with code 3 in mid-run" in log.text
    replacement = stage.next_puppet().shake_hands()
    assert (replacement.port, replacement.trainer_hello[1]) == (
        doomed.port,
        [12],
    )  # seeds 10 and 11 are used
    (fresh,) = replacement.play(BALL).steps
    assert (fresh.ids.tolist(), fresh.brain) == ([2 << PLAYER_SHIFT], before.brain)
    assert healthy.play(BALL).steps[0].ids.tolist() == before.ids.tolist()
    assert healthy.rl_input().command == STEP


def test_a_player_may_die_while_it_waits_for_its_actions(stage):
    puppet = stage.start()
    turn = puppet.step(BALL)
    puppet.channel.close()
    puppet.exit(3)
    stage.pool.reply(idle_actions(turn))
    assert stage.next_event().abandoned == [0]


def test_a_stalled_player_is_killed_and_replaced(stage, log):
    puppet = stage.start()
    puppet.play(BALL)
    lose_patience(stage)
    assert stage.next_event().abandoned == [0]
    assert "stalled: it sent no step for 1 s" in log.text
    assert stage.next_puppet().port == puppet.port
    wait_until(lambda: not is_alive(puppet.process))


@pytest.mark.parametrize(
    ("limits", "restarts", "flag"),
    [
        ({}, 1, "--restarts-rate-limit-n"),
        ({"restarts_rate_limit_n": 0}, 0, "--restarts-rate-limit-n"),
        ({"max_lifetime_restarts": -1, "restarts_rate_limit_n": 2}, 2, "--restarts-rate-limit-n"),
        ({"max_lifetime_restarts": 0}, 0, "--max-lifetime-restarts"),
        ({"max_lifetime_restarts": 2, "restarts_rate_limit_n": -1}, 2, "--max-lifetime-restarts"),
        (
            {"max_lifetime_restarts": 2, "restarts_rate_limit_period_s": 0},
            2,
            "--max-lifetime-restarts",
        ),
    ],
)
def test_restarts_end_at_their_limit(stage, limits, restarts, flag):
    puppet = stage.start(**limits)
    for _ in range(restarts):
        crash(stage, puppet)
        puppet = stage.next_puppet().shake_hands()
    with pytest.raises(UserError, match=rf"(?s)exited with code 3.*{flag}"):
        crash(stage, puppet)


def test_the_last_request_of_a_replaced_player_is_not_taken_for_a_handshake(stage):
    old = stage.start()
    crash(stage, old)
    with pytest.raises(grpc.RpcError):
        old.play(BALL)
    assert len(stage.next_puppet().shake_hands().play(BALL).steps) == 1


@pytest.mark.parametrize("options", [{}, {"method": "/grpc.health.v1.Health/Check"}], ids=str)
def test_a_second_caller_is_refused_and_the_player_plays_on(stage, log, options):
    puppet = stage.start()
    with pytest.raises(grpc.RpcError, match="serves another player"):
        stage.dial(puppet.port, **options).shake_hands()
    assert f"Refused a call on port {puppet.port}" in log.text
    assert len(puppet.play(BALL).steps) == 1


def test_another_grpc_client_does_not_take_the_place_of_a_player(stage):
    port = ports_of(stage.open())[0]
    with pytest.raises(grpc.RpcError):
        stage.dial(port, method="/grpc.health.v1.Health/Check").exchange()
    assert len(stage.next_puppet().shake_hands().play(BALL).steps) == 1


def test_bytes_that_are_no_message_are_explained(stage):
    puppet = stage.start()
    puppet.send_bytes(b"\xff\xff\xff")
    with pytest.raises(UserError, match=f"port {puppet.port} sent a message that is not ML-Agents"):
        puppet.await_turn()

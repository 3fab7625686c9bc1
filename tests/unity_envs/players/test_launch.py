"""Finding a build, and the process that is started from it."""

import os
import sys

import pytest

from brainforge.config.errors import UserError
from brainforge.unity_envs.players.launch import find_build
from support.puppet import agent, ports_of
from support.waiting import is_alive, wait_until

ODD = "My Games [v1.2].app.x86 (é)"
MAC = "Game.app/Contents/MacOS"


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize(
    ("platform", "files", "given"),
    [
        ("linux", ["Game.x86_64", "Game.x86"], "Game"),
        ("linux", ["Game.x86", "Game.x86_64"], "Game.x86"),
        ("linux", ["Game.x86"], "Game"),
        ("linux", ["Game"], "Game.x86_64"),
        ("linux", ["Game.x86_64"], "Game.exe"),
        ("linux", ["Game.v2.x86_64", "Game.x86_64"], "Game.v2"),
        ("linux", ["Game.x86_64", "Game/Other.x86_64"], "Game"),
        ("linux", ["Game.x86_64", "Game.x86", "._Game.x86_64", "UnityPlayer.so"], ""),
        ("win32", ["Game.exe", "Game.x86_64"], "Game"),
        ("win32", ["Game/Zoo.EXE", "Game/UnityCrashHandler64.exe"], "Game"),
        ("win32", ["Game.application.exe"], "Game.application"),
        ("darwin", [f"{MAC}/Game", f"{MAC}/Aide"], "Game"),
        ("darwin", [f"{MAC}/Product Name", f"{MAC}/.DS_Store"], "Game.app"),
        ("darwin", [f"{MAC}/Game"], ""),
    ],
)
def test_the_first_of_these_files_is_the_build(tmp_path, monkeypatch, platform, files, given):
    make(tmp_path / ODD, *files)
    monkeypatch.chdir(tmp_path)
    assert find_build(f"{ODD}/{given}", platform) == tmp_path / ODD / files[0]


def test_a_missing_build_lists_what_was_tried(tmp_path):
    with pytest.raises(UserError, match="There is no build") as caught:
        find_build(str(tmp_path / "Game"), "win32")
    assert str(tmp_path / "Game.exe") in str(caught.value)


def test_a_folder_of_several_builds_is_not_guessed_at(tmp_path):
    make(tmp_path, "A.exe", "B.exe")
    with pytest.raises(UserError, match=r"several builds \(A.exe, B.exe\)"):
        find_build(str(tmp_path), "win32")


@pytest.mark.parametrize("given", ["x" * 5000, "~no such user/Game", "a\0b"], ids=len)
def test_an_impossible_path_is_explained(given):
    with pytest.raises(UserError, match="--env"):
        find_build(given)


def test_a_file_that_is_no_program_is_explained(stage, tmp_path):
    make(tmp_path, "Game.x86_64")
    stage.command = [str(tmp_path / "Game.x86_64")]
    with pytest.raises(UserError, match=r"Cannot start .*Game.x86_64.*chmod"):
        stage.open()


def test_a_player_gets_its_port_its_log_and_then_the_users_arguments(stage):
    extra = ["--level", "two words", "$HOME"]
    stage.open(env_args=extra, sections={"engine_settings": {"no_graphics": True}})
    puppet, port = stage.next_puppet(), str(ports_of(stage.pool)[0])
    assert puppet.arguments == [
        *("-nographics", "-batchmode", "--mlagents-port", port, "--port", port),
        *("-logFile", str(stage.logs / "Player-0.log"), *extra),
    ]


def test_only_the_first_player_renders_for_a_monitor(stage):
    stage.open(num_envs=2, sections={"engine_settings": {"no_graphics_monitor": True}})
    first, second = stage.all_puppets()
    assert ("-nographics" in first.arguments, "-nographics" in second.arguments) == (False, True)
    assert second.arguments[-1] == str(stage.logs / "Player-1.log")


def test_the_users_own_log_file_and_port_flag_replace_ours(stage):
    extra = ["-LOGFILE", "mine.log", "--port", "7777"]
    stage.open(env_args=extra)
    assert stage.next_puppet().arguments[2:] == extra


def test_an_earlier_log_is_kept(stage):
    make(stage.logs, "Player-0.log", "Player-0.1.log")
    stage.open()
    assert stage.next_puppet().arguments[-1] == str(stage.logs / "Player-0.2.log")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no sessions to ask for")
def test_ctrl_c_in_the_terminal_cannot_reach_a_player(stage):
    stage.open()
    assert os.getpgid(stage.next_puppet().process.pid) != os.getpgid(0)


def test_a_build_that_a_script_started_ends_with_the_script(stage):
    script = "import subprocess, sys; subprocess.run(sys.argv[1:])"
    stage.command = [sys.executable, "-IS", "-c", script, *stage.command]
    stage.open()
    puppet = stage.next_puppet()
    stage.pool.close()
    wait_until(lambda: not is_alive(puppet.process))


@pytest.mark.parametrize("is_heard", [True, False])
def test_closing_tells_a_player_to_quit(stage, is_heard):
    puppet = stage.start()
    puppet.play({"Ball": [agent(0)]})
    (puppet.step if is_heard else puppet.send_step)({"Ball": [agent(0)]})
    puppet.exit_once_answered()
    stage.pool.close()
    assert puppet.answer() == (400, None)
    assert not is_alive(puppet.process)


def test_a_player_that_does_not_quit_is_killed(stage, monkeypatch):
    monkeypatch.setattr("brainforge.unity_envs.players.managed.QUIT_SECONDS", 0.05)
    puppet = stage.start()
    puppet.play({"Ball": [agent(0)]})
    stage.pool.close()
    wait_until(lambda: not is_alive(puppet.process))

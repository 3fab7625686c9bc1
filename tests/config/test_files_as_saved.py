import pytest

from brainforge.config.errors import UserError
from brainforge.config.loading import load_settings

CLEAN = """\
behaviors:
  Bäll:
    trainer_type: sac
    max_steps: 500000
    hyperparameters:
      buffer_size: 1000000
      learning_rate: 0.0002
      learning_rate_schedule: linear
    network_settings:
      normalize: true
"""


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("0.0002", "2e-4").encode(),
        CLEAN.replace("1000000", "1e6").encode(),
        CLEAN.replace("1000000", "1.0e+6").encode(),
        CLEAN.replace("1000000", "1_000_000").encode(),
        CLEAN.replace("true", "True").encode(),
        CLEAN.replace("true", "yes").encode(),
        CLEAN.replace("sac", "SAC").replace("linear", "Linear").encode(),
    ],
    ids=["bom", "utf16", "crlf", "2e-4", "1e6", "1.0e+6", "1_000_000", "True", "yes", "case"],
)
def test_other_spellings_give_the_same_settings(content, load, tmp_path):
    path = tmp_path / "saved.yaml"
    path.write_bytes(content)
    assert load_settings(path).resolved() == load(CLEAN).resolved()


def test_names_that_look_like_other_types_stay_as_written(load):
    settings = load("""
        behaviors: {No: {}, 3.10: {}}
        checkpoint_settings: {run_id: 007, initialize_from: 2024-01-31}
        env_settings: {env_args: [--level, 010, on]}
    """)
    assert list(settings.behaviors) == ["No", "3.10"]
    assert settings.checkpoint_settings.run_id == "007"
    assert settings.checkpoint_settings.initialize_from == "2024-01-31"
    assert settings.env_settings.env_args == ["--level", "010", "on"]


def test_overriding_a_merged_anchor_is_not_a_repeat(load):
    settings = load("""
        behaviors:
          Striker: &player {max_steps: 10, time_horizon: 20}
          Goalie: {<<: *player, max_steps: 30}
    """)
    goalie = settings.behaviors["Goalie"]
    assert (goalie.max_steps, goalie.time_horizon) == (30, 20)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("behaviors:\n\tBall: {}", "line 2: YAML does not allow a tab"),
        ("debug: true\n\ndebug: false", "line 3: the key 'debug' is repeated (first in"),
        ("behaviors:\n    A: {}\n  B: {}", "line 3: this is not valid YAML"),
        ('env_settings:\n  env_path: "C:\\Users\\me"', "Windows paths are in single quotes"),
        ("debug: !!python/name:os.getcwd ''", "line 1: this is not valid YAML"),
        ("behaviors: &loop {Ball: *loop}", "line 1: this is not valid YAML"),
        ("- behaviors", "is not a configuration"),
        ("[" * 600, "nested too deeply"),
    ],
    ids=["tab", "repeat", "indentation", "backslash", "python", "loop", "list", "depth"],
)
def test_broken_yaml_is_explained(text, expected, refusal):
    assert expected in refusal(text)


def test_a_legacy_code_page_is_refused_with_its_line(tmp_path):
    path = tmp_path / "ansi.yaml"
    path.write_bytes(CLEAN.encode("cp1252"))
    with pytest.raises(UserError, match=r"ansi.yaml, line 2: .* Save the file as UTF-8"):
        load_settings(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"Cannot read .*absent\.yaml"):
        load_settings(tmp_path / "absent.yaml")


def test_an_empty_file_warns(load, caplog):
    load("# nothing yet")
    assert "game.yaml is empty" in caplog.text


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "Ball.x86_64").open("wb") as file:
        file.truncate(5 << 20)
    with pytest.raises(UserError, match="too large for a configuration"):
        load_settings(tmp_path / "Ball.x86_64")

import pytest

from brainforge.config.errors import UserError
from brainforge.config.loading import load_settings
from brainforge.config.yaml_file import read_yaml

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


@pytest.mark.parametrize("space", ["\xa0", "\u2003", "\u202f", "\u3000", " \u200b"], ids=ascii)
@pytest.mark.parametrize(
    ("plain", "pasted"), [(" ", "_"), ("  ", "_ "), (": ", ":_"), ("\n", "_\n"), (" #", "_#")]
)
def test_spaces_from_a_web_page_are_spaces(space, plain, pasted, load):
    text = CLEAN + "  Big Ball: {max_steps: 5, time_horizon: 6} # a comment\n"
    assert load(text.replace(plain, pasted.replace("_", space))).resolved() == load(text).resolved()


def test_a_pasted_name_and_a_code_fence_are_cleaned_up(load):
    assert list(load("```yaml\nbehaviors: {Big\xa0Ball: {}}\n```").behaviors) == ["Big Ball"]


def test_a_wide_space_that_occurs_only_within_a_name_is_kept(load):
    assert load("env_settings: {env_path: 新\u3000版}").env_settings.env_path == "新\u3000版"


@pytest.mark.parametrize(("comment", "code_page"), [("größer", "cp1252"), ("学習率", "shift_jis")])
def test_a_comment_may_be_in_any_code_page(comment, code_page, tmp_path):
    (tmp_path / "ansi.yaml").write_bytes(f"# {comment}\ndebug: true # {comment}".encode(code_page))
    assert load_settings(tmp_path / "ansi.yaml").debug


def test_a_repeated_key_takes_its_later_value_whole(load, log):
    ball = load("""
        behaviors:
          Ball:
            hyperparameters: {beta: 0.5, num_epoch: 6}
            hyperparameters: {num_epoch: 4}
    """).behaviors["Ball"]
    assert (ball.hyperparameters.num_epoch, ball.hyperparameters.beta) == (4, 5e-3)
    assert "line 4: 'hyperparameters' is repeated, so all that it has on line 3" in log.text


def test_python_tags_are_read_as_plain_data_and_run_nothing(write, tmp_path):
    path = write(f"""
        behaviors: !!python/object/apply:some.DefaultDict
          args: [!!python/name:some.Settings '']
          dictitems: {{Ball: {{max_steps: 9}}}}
        none: !!python/object/apply:collections.defaultdict {{args: []}}
        pair: !!python/tuple [0, 1]
        call: !!python/object/apply:os.mkdir ['{tmp_path / "made"}']
    """)
    assert read_yaml(path) == {
        "behaviors": {"Ball": {"max_steps": "9"}},
        "none": {},
        "pair": ["0", "1"],
        "call": [str(tmp_path / "made")],
    }
    assert not (tmp_path / "made").exists()


def test_overriding_a_merged_anchor_is_not_a_repeat(load, log):
    settings = load("""
        behaviors:
          Striker: &player {max_steps: 10, time_horizon: 20}
          Goalie: {<<: *player, max_steps: 30}
    """)
    goalie = settings.behaviors["Goalie"]
    assert (goalie.max_steps, goalie.time_horizon) == (30, 20)
    assert "repeated" not in log.text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("behaviors:\n\tBall: {}", "line 2: YAML does not allow a tab"),
        ("behaviors:\n    A: {}\n  B: {}", "line 3: this is not valid YAML"),
        ('env_settings:\n  env_path: "C:\\Users\\me"', "Windows paths are in single quotes"),
        ("debug: !switch on", "line 1: this is not valid YAML"),
        ("debug: true\n\0", "line 2: YAML does not allow the character '\\x00'"),
        ("behaviors: &loop {Ball: *loop}", "line 1: this is not valid YAML"),
        ("- behaviors", "is not a configuration"),
        ("[" * 600, "nested too deeply"),
    ],
    ids=["tab", "indentation", "backslash", "tag", "binary", "loop", "list", "depth"],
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

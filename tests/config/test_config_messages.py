import pytest


def ball(settings):
    return f"behaviors:\n  Ball:\n    {settings}"


def test_each_fault_gets_its_file_line_key_and_cure(refusal, tmp_path):
    message = refusal("""
        behaviors:
          Ball:
            hyperparameters:
              beta: 0.01
              learning_rate_schedule: liner
            network_settings:
              hiden_units: 64
    """)
    path = tmp_path / "game.yaml"
    assert message.splitlines() == [
        f"{path}, line 5, behaviors.Ball.hyperparameters.learning_rate_schedule: "
        "'liner' is not a choice. Did you mean 'linear'? Choose from: linear, constant, "
        "exponential.",
        f"{path}, line 7, behaviors.Ball.network_settings.hiden_units: "
        "unknown key. Did you mean 'hidden_units'?",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("behaviours: {}", "Did you mean 'behaviors'?"),
        ("env_settings: {no_graphics: true}", "It belongs under engine_settings."),
        ("torch_settings: {device: cdua}", "'cdua' is not a device"),
        ("env_settings: {num_envs: auto}", "env_settings.num_envs: auto starts players"),
        ("env_settings: {listen: '127.0.0.1:5005'}", "is not an IP address"),
        ("env_settings: {listen: 127.0.0.2, env_path: a}", "for players that others start"),
        ("env_settings: {env_path: a, num_envs: 0}", "a whole number from 1 up, or auto"),
        ("env_settings: {env_path: a, num_envs: auto, ray_address: local}", "Give a number"),
        ("env_settings: {listen: 127.0.0.2, ray_address: local}", "dials its own node"),
        ("env_settings: {env_path: a, num_envs: 2, base_port: 65535}", "port 65536"),
        ("engine_settings: {width: 1e10}", "width: should be less than 2147483648"),
        (ball("Max_Steps: 5"), "Did you mean 'max_steps'?"),
        (ball("zzz: 5"), "Choose from: trainer_type, hyperparameters"),
        (ball("hidden_units: 5"), "It belongs under network_settings."),
        (ball("hyperparameters: {tau: 1}"), "of trainer_type sac"),
        (ball("self_play: {windwo: 5}"), "Did you mean 'window'?"),
        (ball("reward_signals: {curiosty: {}}"), "Did you mean 'curiosity'?"),
        (ball("reward_signals: {}"), "no reward to learn from"),
        (ball("reward_signals: {gail: {}}"), "gail: the key 'demo_path' is missing"),
        (ball("reward_signals: {extrinsic: {gamma: 99}}"), "gamma: should be less than or equal"),
        (ball("max_steps: 1,000"), "a whole number such as 64 or 5e5, but is '1,000'"),
        (ball("max_steps: 10.5"), "a whole number"),
        (ball("max_steps: true"), "a whole number"),
        (ball("max_steps: 1e999"), "a whole number"),
        (ball("max_steps:"), "but is an empty value"),
        (ball("threaded: maybe"), "true or false"),
        (ball("network_settings: 64"), "should be a section"),
        (ball("hyperparameters: {beta: nan}"), "beta: should be a finite number"),
        (ball("hyperparameters: {beta: .inf}"), "beta: should be a number"),
        (ball("hyperparameters: {buffer_size: 8}"), "(1024) is larger than buffer_size (8)"),
        (ball("network_settings: {memory: {memory_size: 7}}"), "multiple of 2"),
        (ball("network_settings: {memory: {sequence_length: 2048}}"), "than batch_size (1024)"),
        (ball("{even_checkpoints: true, keep_checkpoints: 0}"), "keep_checkpoints, which is 0"),
    ],
)
def test_a_wrong_setting_is_explained(text, expected, refusal):
    assert expected in refusal(text)


@pytest.mark.parametrize(
    "text",
    [
        ball("{trainer_type: sack, hyperparameters: {tau: 1}}"),
        ball("trainer_type: sack"),
        "default_settings: {trainer_type: sack}\n" + ball("hyperparameters: {tau: 1}"),
    ],
)
def test_one_mistake_gives_one_message(text, refusal):
    [message] = refusal(text).splitlines()
    assert "Did you mean 'sac'?" in message


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("network_settings: {use_recurrent: true}", "write 'memory: {memory_size"),
        ("network_settings: {memory_size: 64}", "It belongs under network_settings.memory."),
        ("network_settings: {dropout: 0.1}", "Choose from: normalize, hidden_units"),
        ("framework: pytorch", "'framework' has no effect"),
    ],
)
def test_keys_that_the_official_trainer_ignores_only_warn(settings, expected, load, caplog):
    loaded = load(ball(settings))
    [warning] = caplog.messages
    assert "game.yaml, line 3" in warning
    assert expected in warning
    assert loaded.resolved() == load(ball("{}")).resolved()


@pytest.mark.parametrize("run_id", ["..", "a/../../b", r"..\b", "/b", r"C:\b", "C:b", ".", ""])
def test_a_run_id_cannot_leave_the_results_folder(run_id, refusal):
    assert "inside the results folder" in refusal(f"checkpoint_settings: {{run_id: '{run_id}'}}")


def test_a_run_id_may_name_a_subfolder(load):
    settings = load("checkpoint_settings: {run_id: ball/v1.2}")
    assert settings.checkpoint_settings.run_id == "ball/v1.2"

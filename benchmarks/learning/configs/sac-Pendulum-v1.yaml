# RL Baselines3 Zoo's settings.
env_settings: {gym: Pendulum-v1}
default_settings:
  trainer_type: sac
  hyperparameters:
    batch_size: 256
    buffer_size: 1000000
    buffer_init_steps: 100
    learning_rate: 0.001
  network_settings: {hidden_units: 256, activation: relu}
  reward_signals: {extrinsic: {gamma: 0.99}}
  max_steps: 20000

# RL Baselines3 Zoo's settings.
env_settings: {gym: LunarLander-v3, num_envs: 16}
default_settings:
  trainer_type: ppo
  hyperparameters:
    batch_size: 64
    buffer_size: 16384
    num_epoch: 4
    learning_rate: 0.0003
    learning_rate_schedule: constant
    lambd: 0.98
    beta: 0.01
    max_grad_norm: 0.5
  network_settings: {hidden_units: 64, activation: tanh}
  reward_signals: {extrinsic: {gamma: 0.999}}
  time_horizon: 1000
  max_steps: 1000000

# RL Baselines3 Zoo's settings. Its epsilon falls to 0, and a linear schedule here to 0.1.
env_settings: {gym: CartPole-v1, num_envs: 8}
default_settings:
  trainer_type: ppo
  hyperparameters:
    batch_size: 256
    buffer_size: 256
    num_epoch: 20
    learning_rate: 0.001
    lambd: 0.8
    beta: 0
    beta_schedule: constant
    max_grad_norm: 0.5
  network_settings: {hidden_units: 64, activation: tanh}
  reward_signals: {extrinsic: {gamma: 0.98}}
  time_horizon: 1000
  max_steps: 100000

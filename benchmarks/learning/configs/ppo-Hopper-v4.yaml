# CleanRL's settings, but 16 copies of the game fill the buffer where it has one.
env_settings: {gym: Hopper-v4, num_envs: 16}
default_settings:
  trainer_type: ppo
  hyperparameters:
    batch_size: 64
    buffer_size: 2048
    num_epoch: 10
    learning_rate: 0.0003
    epsilon_schedule: constant
    lambd: 0.95
    beta: 0
    beta_schedule: constant
    joint_ratio: true
    clip_value_loss: true
    value_loss_weight: 0.25  # It halves the squared error, and then weighs it by 0.5.
    initial_deviation: 3  # Samples are divided by 3, so the game sees its deviation of 1.
    max_grad_norm: 0.5
    normalize_rewards: true
  network_settings: {hidden_units: 64, activation: tanh, normalize: true}
  reward_signals: {extrinsic: {gamma: 0.99}}
  time_horizon: 1000
  max_steps: 1000000

# RL Baselines3 Zoo's settings. It acts at random for 10,000 steps and then with a noise of 0.1,
# for which a falling noise stands in.
env_settings: {gym: Pendulum-v1}
default_settings:
  trainer_type: td3
  hyperparameters:
    batch_size: 100
    buffer_size: 200000
    buffer_init_steps: 10000
    learning_rate: 0.001
    learning_rate_schedule: constant
    noise: 1.0
    final_noise: 0.1
  network_settings: {hidden_units: [400, 300], activation: relu}
  reward_signals: {extrinsic: {gamma: 0.98}}
  max_steps: 20000

# Random play scores 0, good play 1. Without curiosity, PPO never finds the goal.
behaviors:
  Labyrinth:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 1024
      learning_rate: 0.002
      learning_rate_schedule: constant
      beta: 0.01
      lambd: 0.9
      num_epoch: 4
    network_settings:
      hidden_units: 64
      num_layers: 1
    reward_signals:
      extrinsic:
        gamma: 0.97
      curiosity:
        gamma: 0.9
        strength: 0.2
        learning_rate: 0.002
        network_settings:
          hidden_units: 64
          num_layers: 1
    time_horizon: 60
    max_steps: 150000
    summary_freq: 10000

# Random play scores about 0.05, good play 0.96.
behaviors:
  Maze:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.003
      beta: 0.005
      lambd: 0.8
      num_epoch: 4
    network_settings:
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.9
    time_horizon: 30
    max_steps: 60000
    summary_freq: 5000

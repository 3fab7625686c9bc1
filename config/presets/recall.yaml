# Random play, and any play without memory, scores 0.25; good play 1.
behaviors:
  Recall:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 1024
      learning_rate: 0.003
      beta: 0.005
      lambd: 0.9
      num_epoch: 4
    network_settings:
      hidden_units: 32
      num_layers: 1
      memory:
        memory_size: 64
        sequence_length: 8
    reward_signals:
      extrinsic:
        gamma: 0.95
    time_horizon: 8
    max_steps: 40000
    summary_freq: 5000

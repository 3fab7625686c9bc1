# Random play scores 0, good play 1.
behaviors:
  Catch:
    trainer_type: ppo
    hyperparameters:
      batch_size: 128
      buffer_size: 1024
      learning_rate: 0.002
      beta: 0.01
      lambd: 0.8
      num_epoch: 4
    network_settings:
      vis_encode_type: simple
      hidden_units: 64
      num_layers: 1
    reward_signals:
      extrinsic:
        gamma: 0.95
    time_horizon: 8
    max_steps: 40000
    summary_freq: 5000

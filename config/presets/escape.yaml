# Random play earns the group about -0.07, good play 0.93.
behaviors:
  Escape:
    trainer_type: poca
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.003
      beta: 0.01
      lambd: 0.8
      num_epoch: 3
    network_settings:
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.95
    time_horizon: 20
    max_steps: 100000
    summary_freq: 10000

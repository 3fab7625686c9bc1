# Random play scores about 0.5, good play 10.
behaviors:
  Ball:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.003
      beta: 0.001
      lambd: 0.9
      num_epoch: 4
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.95
    time_horizon: 100
    max_steps: 60000
    summary_freq: 5000

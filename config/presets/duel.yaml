# The rival learns too, so it is the ELO rating that shows the progress, not the reward.
behaviors:
  Duel:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.002
      beta: 0.005
      lambd: 0.9
      num_epoch: 4
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.99
    self_play:
      save_steps: 5000
      team_change: 25000
      swap_steps: 1000
      window: 10
      play_against_latest_model_ratio: 0.3
    time_horizon: 20
    max_steps: 80000
    summary_freq: 10000

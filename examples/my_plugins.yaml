# Each of the three also works alone, beside brainforge's own parts.
behaviors:
  Ball:
    trainer_type: my_plugins:A2C
    hyperparameters:
      batch_size: 256
      buffer_size: 256
      num_epoch: 1
      learning_rate: 0.003
      critic_weight: 0.25
    time_horizon: 16
    network_settings:
      encoder:
        type: my_plugins:Gated
        units: 24
    reward_signals:
      extrinsic:
        gamma: 0.95
      surprise:
        type: my_plugins:Surprise
        strength: 0.01
        cap: 0.5

# brainforge train examples/cartpole.yaml
env_settings:
  gym: CartPole-v1
  num_envs: 16
behaviors:
  CartPole-v1:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 1024
      learning_rate: 0.002
      beta: 0.001
      lambd: 0.9
      num_epoch: 10
      normalize_rewards: true
    network_settings:
      normalize: true
      hidden_units: 64
    reward_signals:
      extrinsic:
        gamma: 0.98
    max_steps: 50000
    summary_freq: 10000

default_settings: null
behaviors:
  Duel:
    trainer_type: ppo
    hyperparameters:
      batch_size: 64
      buffer_size: 256
      learning_rate: 0.002
      learning_rate_schedule: linear
      exponential_decay: 0.01
      max_grad_norm: null
      num_epoch: 4
      beta: 0.005
      beta_schedule: linear
      epsilon: 0.2
      epsilon_schedule: linear
      lambd: 0.9
      normalize_rewards: false
      shared_critic: false
      clip_ratio: true
      joint_ratio: false
      kl_coefficient: 0.0
      adaptive_kl_target: null
      target_kl: null
      clip_value_loss: false
      value_loss_weight: 0.5
      use_critic: true
      target_critic_tau: null
      deviation: learned
      initial_deviation: 1.0
    network_settings:
      normalize: true
      hidden_units: 4
      num_layers: 2
      activation: swish
      architecture: standard
      vis_encode_type: simple
      encoder: null
      memory:
        sequence_length: 4
        memory_size: 4
        previous_action: false
      goal_conditioning_type: hyper
      deterministic: false
      discrete_observations: {}
      heads: null
    reward_signals:
      extrinsic:
        gamma: 0.99
        strength: 1.0
        network_settings:
          normalize: false
          hidden_units: 128
          num_layers: 2
          activation: swish
          architecture: standard
          vis_encode_type: simple
          encoder: null
          memory: null
          goal_conditioning_type: hyper
          deterministic: false
          discrete_observations: {}
          heads: null
    max_steps: 700
    max_episodes: null
    max_minutes: null
    stop_at_reward: null
    stop_on_plateau: null
    plateau_gain: 0.0
    judged_episodes: 100
    time_horizon: 20
    summary_freq: 10000
    checkpoint_interval: 500000
    keep_checkpoints: 5
    even_checkpoints: false
    init_path: null
    threaded: false
    self_play:
      save_steps: 300
      team_change: 25000
      swap_steps: 1000
      window: 2
      play_against_latest_model_ratio: 0.3
      initial_elo: 1200.0
    behavioral_cloning: null
environment_parameters: null
env_settings:
  env_path: null
  gym: null
  env_args: null
  base_port: 0
  num_envs: 1
  num_areas: 1
  timeout_wait: 60
  seed: 1
  max_lifetime_restarts: 10
  restarts_rate_limit_n: 1
  restarts_rate_limit_period_s: 60
  raw_image_order: auto
engine_settings:
  width: 84
  height: 84
  quality_level: 5
  time_scale: 20.0
  target_frame_rate: -1
  capture_frame_rate: 60
  no_graphics: false
  no_graphics_monitor: false
checkpoint_settings:
  run_id: duel
  results_dir: results
  resume: false
  force: false
  initialize_from: null
  inference: false
  load_model: false
  train_model: false
torch_settings:
  device: null
debug: false

default_settings: null
behaviors:
  Ball:
    trainer_type: my_plugins:A2C
    hyperparameters:
      batch_size: 32
      buffer_size: 128
      learning_rate: 0.003
      learning_rate_schedule: linear
      exponential_decay: 0.01
      max_grad_norm: null
      num_epoch: 1
      beta: 0.001
      beta_schedule: linear
      epsilon: 0.2
      epsilon_schedule: linear
      lambd: 0.9
      normalize_rewards: false
      age_baseline: false
      advantage_floor: 0.0
      critic_weight: 0.25
    network_settings:
      normalize: true
      hidden_units: 4
      num_layers: 1
      activation: swish
      layer_norm: false
      architecture: standard
      vis_encode_type: simple
      encoder:
        type: my_plugins:Gated
        sensors: null
        units: 24
      memory: null
      goal_conditioning_type: hyper
      deterministic: false
      discrete_observations: {}
      heads: null
    reward_signals:
      extrinsic:
        gamma: 0.95
        strength: 1.0
        network_settings:
          normalize: false
          hidden_units: 128
          num_layers: 2
          activation: swish
          layer_norm: false
          architecture: standard
          vis_encode_type: simple
          encoder: null
          memory: null
          goal_conditioning_type: hyper
          deterministic: false
          discrete_observations: {}
          heads: null
      surprise:
        gamma: 0.99
        strength: 0.01
        network_settings:
          normalize: false
          hidden_units: 128
          num_layers: 2
          activation: swish
          layer_norm: false
          architecture: standard
          vis_encode_type: simple
          encoder: null
          memory: null
          goal_conditioning_type: hyper
          deterministic: false
          discrete_observations: {}
          heads: null
        learning_rate: 0.0003
        encoding_size: null
        type: my_plugins:Surprise
        cap: 0.5
    max_steps: 450
    max_episodes: null
    max_minutes: null
    stop_at_reward: null
    stop_on_plateau: null
    plateau_gain: 0.0
    judged_episodes: 100
    time_horizon: 16
    summary_freq: 5000
    checkpoint_interval: 500000
    keep_checkpoints: 1
    even_checkpoints: false
    init_path: null
    threaded: false
    self_play: null
    behavioral_cloning: null
environment_parameters: null
env_settings:
  env_path: null
  gym: null
  env_args: null
  base_port: 0
  num_envs: 1
  listen: null
  ray_address: null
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
  run_id: plugins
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

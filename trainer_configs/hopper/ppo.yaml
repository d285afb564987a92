# For --env gym:Hopper-v4.
behaviors:
  Hopper:
    trainer_type: bridge_ppo
    hyperparameters:
      batch_size: 128
      buffer_size: 1024
      num_epoch: 8
      learning_rate: 1.0e-3
      learning_rate_schedule: constant
      lambd: 0.97
      max_kl: 0.1
      beta: 0.02
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.99
    max_steps: 300000
    time_horizon: 1000
    summary_freq: 10000

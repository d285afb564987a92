# For --env gym:Pendulum-v1.
behaviors:
  Pendulum:
    trainer_type: bridge_ddpg
    hyperparameters:
      learning_rate: 2.0e-3
      learning_rate_schedule: linear
      batch_size: 128
      buffer_init_steps: 1000
      steps_per_update: 4
      tau: 0.02
      n_step: 3
      noise_std: 0.2
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.98
    max_steps: 20000
    summary_freq: 1600

# For --env gym:Pendulum-v1.
behaviors:
  Pendulum:
    trainer_type: bridge_adp
    hyperparameters:
      design: hdp
      learning_rate: 3.0e-3
      batch_size: 128
      buffer_init_steps: 1000
      steps_per_update: 4
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.95
    max_steps: 20000
    summary_freq: 1600

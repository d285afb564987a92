# For --env gym:HalfCheetah-v4.
behaviors:
  HalfCheetah:
    trainer_type: bridge_sac
    hyperparameters:
      learning_rate: 1.0e-3
      batch_size: 128
      buffer_size: 100000
      buffer_init_steps: 2000
      steps_per_update: 1.5
      tau: 0.02
      init_entcoef: 0.1
    network_settings:
      normalize: true
      hidden_units: 128
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.99
    max_steps: 100000
    summary_freq: 8000

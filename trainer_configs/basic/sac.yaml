behaviors:
  Basic:
    trainer_type: bridge_sac
    hyperparameters:
      learning_rate: 3.0e-3
      batch_size: 64
      buffer_size: 100000
      buffer_init_steps: 2000
      steps_per_update: 4
      tau: 0.02
      n_step: 3
      init_entcoef: 0.005
      learning_rate_schedule: linear
    network_settings:
      normalize: false
      hidden_units: 32
      num_layers: 1
    reward_signals:
      extrinsic:
        gamma: 0.99
    max_steps: 5000
    summary_freq: 500

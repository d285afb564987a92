behaviors:
  Breach:
    trainer_type: bridge_masac
    hyperparameters:
      scheme: ctde
      learning_rate: 2.0e-3
      batch_size: 64
      buffer_size: 50000
      buffer_init_steps: 15000
      steps_per_update: 24
      tau: 0.05
      n_step: 3
      init_entcoef: 0.005
      prioritized_replay: true
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.95
    max_steps: 40000
    summary_freq: 4000

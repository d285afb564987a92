behaviors:
  3DBall:
    trainer_type: bridge_adp
    hyperparameters:
      design: gdhp # or hdp, dhp, addhp, adgdhp
      derivative_weight: 0.01 # a fall makes the derivatives' targets wild
      learning_rate: 2.0e-3
      actor_rate_share: 0.2
      buffer_init_steps: 1000
      steps_per_update: 6
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.95
    max_steps: 30000
    summary_freq: 3000

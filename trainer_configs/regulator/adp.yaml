behaviors:
  Regulator:
    trainer_type: bridge_adp
    hyperparameters:
      design: gdhp # or hdp, dhp, addhp, adgdhp
      learning_rate: 1.0e-2
      actor_rate_share: 1.0
      critic_phase: 4
      tau: 0.1
      buffer_size: 4000
      steps_per_update: 6
      derivative_weight: 1.0
    network_settings:
      normalize: true
      hidden_units: 32
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.99
    max_steps: 32000
    summary_freq: 1000

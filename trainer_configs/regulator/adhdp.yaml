behaviors:
  Regulator:
    trainer_type: bridge_adhdp
    hyperparameters:
      learning_rate: 1.0e-2
      actor_rate_share: 1.0
      critic_phase: 4
      tau: 0.3
      buffer_size: 8000
      steps_per_update: 5
    network_settings:
      normalize: true
      hidden_units: 32
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.99
    max_steps: 32000
    summary_freq: 1000

behaviors:
  3DBall:
    trainer_type: bridge_adhdp
    hyperparameters:
      learning_rate: 2.0e-3
      batch_size: 128
      critic_phase: 30
      actor_phase: 10
      buffer_size: 40000
      buffer_init_steps: 1000
      steps_per_update: 6
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.95
    max_steps: 24000
    summary_freq: 3000

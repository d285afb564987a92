# dhp and addhp learn no J, so they cannot tell what a fall forfeits. A quadratic cost tells them at every step.
behaviors:
  3DBall:
    trainer_type: bridge_adp
    hyperparameters:
      design: dhp # or addhp
      utility: # the platform's tilt (2), the ball's position (3) and its velocity (3)
        state_weights: [0, 0, 0.1, 0, 0.1, 0.05, 0, 0.05]
        action_weights: [0.01, 0.01]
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
    max_steps: 36000
    summary_freq: 3000

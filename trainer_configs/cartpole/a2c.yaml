behaviors:
  CartPole:
    trainer_type: bridge_a2c
    hyperparameters:
      learning_rate: 4.0e-3
      buffer_size: 400
      beta: 0.001
    network_settings:
      normalize: false # with it, the policy often settles for driving off the track
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.99
    max_steps: 180000
    time_horizon: 64
    summary_freq: 12000

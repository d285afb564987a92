behaviors:
  CartPole:
    trainer_type: bridge_vpg
    hyperparameters:
      learning_rate: 8.0e-3
      buffer_size: 1000
      beta: 0.001
    network_settings:
      normalize: false # with it, the policy often settles for driving off the track
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.99
    max_steps: 200000
    summary_freq: 10000

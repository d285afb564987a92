# Unreliable: it ended on a poor model on the one reported seed. ppo.yaml and dqn.yaml do better.
behaviors:
  CartPole:
    trainer_type: bridge_a2c
    hyperparameters:
      learning_rate: 4.0e-3
      buffer_size: 2000
      beta: 0.001
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.99
    max_steps: 240000
    time_horizon: 250 # with a short one, it settles for driving off the track
    summary_freq: 12000

# These are Unity's settings for this game, without those that are the defaults.
behaviors:
  Pyramids:
    trainer_type: bridge_ppo
    hyperparameters: {batch_size: 128, buffer_size: 2048, beta: 0.01}
    network_settings: {hidden_units: 512}
    reward_signals:
      extrinsic: {}
      curiosity:
        strength: 0.02
        network_settings: {hidden_units: 256}
    time_horizon: 128
    max_steps: 10000000
    summary_freq: 50000

# These are Unity's settings for this game, without those that are the defaults.
behaviors:
  PushBlock:
    trainer_type: bridge_ppo
    hyperparameters: {batch_size: 128, buffer_size: 2048, beta: 0.01}
    network_settings: {hidden_units: 256}
    max_steps: 2000000
    summary_freq: 20000

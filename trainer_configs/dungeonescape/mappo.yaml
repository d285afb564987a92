# These are Unity's settings for this game, without those that are the defaults.
behaviors:
  DungeonEscape:
    trainer_type: bridge_mappo
    hyperparameters: {batch_size: 1024, buffer_size: 10240, beta: 0.01, learning_rate_schedule: constant}
    network_settings: {hidden_units: 256}
    max_steps: 20000000
    summary_freq: 50000

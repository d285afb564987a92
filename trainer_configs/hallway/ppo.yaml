# These are Unity's settings for this game, without those that are the defaults.
behaviors:
  Hallway:
    trainer_type: bridge_ppo
    hyperparameters: {batch_size: 128, buffer_size: 1024, beta: 0.03}
    network_settings:
      memory: {sequence_length: 64, memory_size: 128}
    max_steps: 10000000
    summary_freq: 50000

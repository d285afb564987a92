behaviors:
  Forage:
    trainer_type: bridge_ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      num_epoch: 5
      learning_rate: 2.0e-3
    network_settings:
      normalize: false
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.97
    max_steps: 100000
    summary_freq: 5000

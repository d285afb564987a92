behaviors:
  Kart:
    trainer_type: bridge_ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      num_epoch: 5
      learning_rate: 2.0e-3
    network_settings:
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.97
    max_steps: 150000
    summary_freq: 10000

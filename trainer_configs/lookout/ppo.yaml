behaviors:
  Lookout:
    trainer_type: bridge_ppo
    hyperparameters:
      batch_size: 128
      buffer_size: 512
      num_epoch: 4
      learning_rate: 3.0e-3
      beta: 0.05
    network_settings:
      hidden_units: 64
      num_layers: 1
      vis_encode_type: fully_connected
    reward_signals:
      extrinsic:
        gamma: 0.0
    max_steps: 12000
    summary_freq: 1000

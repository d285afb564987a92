behaviors:
  Breach:
    trainer_type: bridge_mappo
    hyperparameters:
      scheme: ctde
      batch_size: 512
      buffer_size: 2048
      num_epoch: 4
      learning_rate: 3.0e-3
      beta: 0.01
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.97
    max_steps: 40000
    summary_freq: 2000

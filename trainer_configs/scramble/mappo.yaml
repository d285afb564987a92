behaviors:
  Runner:
    trainer_type: bridge_mappo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      num_epoch: 4
      learning_rate: 2.0e-3
      beta: 0.002
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.95
    self_play:
      save_steps: 8000
      team_change: 24000
      swap_steps: 4000
      window: 5
    max_steps: 140000
    summary_freq: 5000
    checkpoint_interval: 20000

behaviors:
  3DBall:
    trainer_type: bridge_vpg
    hyperparameters:
      learning_rate: 3.0e-3
      buffer_size: 400
      beta: 0.001
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.95
    max_steps: 160000
    summary_freq: 8000

# Run it with --num-envs 2 or more: each player gets a process that learns.
behaviors:
  3DBall:
    trainer_type: bridge_a3c
    hyperparameters:
      learning_rate: 2.0e-3
      buffer_size: 192
      beta: 0.001
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.95
    max_steps: 140000
    time_horizon: 32
    summary_freq: 5000

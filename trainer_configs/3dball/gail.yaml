# The scene's reward is off: the agent has only the demonstration to go by. balance.demo is model-made, by
# unity-bridge record on the model of ppo.yaml.
behaviors:
  3DBall:
    trainer_type: bridge_gail
    hyperparameters:
      batch_size: 256
      buffer_size: 1536
      num_epoch: 6
      learning_rate: 2.0e-3
      beta: 0.001
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      gail:
        demo_path: balance.demo
        gamma: 0.97
        learning_rate: 1.0e-3
        network_settings:
          normalize: true
          hidden_units: 64
    max_steps: 60000
    time_horizon: 1000
    summary_freq: 3000

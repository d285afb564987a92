# The scene's reward is off: the agent has only the demonstration to go by. large-goal.demo is model-made, by
# unity-bridge record on the model of ppo.yaml.
behaviors:
  Basic:
    trainer_type: bridge_gail
    hyperparameters:
      batch_size: 64
      buffer_size: 256
      num_epoch: 4
      learning_rate: 3.0e-3
      beta: 0.005
    network_settings:
      hidden_units: 32
      num_layers: 1
    reward_signals:
      gail:
        demo_path: large-goal.demo
        gamma: 0.9
        learning_rate: 3.0e-3
        use_actions: true
        network_settings:
          hidden_units: 32
    max_steps: 10000
    summary_freq: 1000

behaviors:
  RockPaperScissors:
    trainer_type: bridge_ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 1024
      learning_rate: 1.0e-3
      beta: 0.05
    network_settings:
      hidden_units: 32
    self_play:
      save_steps: 4000
      swap_steps: 1000
    max_steps: 40000
    summary_freq: 2000

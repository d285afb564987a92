# Alone, PPO never finds this reward, and the run warns of that. The other samples for the Maze solve it.
behaviors:
  Maze:
    trainer_type: bridge_ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 1280
      num_epoch: 4
      learning_rate: 2.0e-3
      beta: 0.01
    network_settings:
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.97
    max_steps: 80000
    summary_freq: 4000

behaviors:
  CartPole:
    trainer_type: bridge_dqn
    hyperparameters:
      learning_rate: 1.0e-3
      batch_size: 128
      buffer_size: 100000
      buffer_init_steps: 1000
      steps_per_update: 8
      tau: 0.02
      n_step: 12 # the cart drifts off the track slowly, and one push hardly shows in the next state
      learning_rate_schedule: linear
      exploration_fraction: 0.25
      exploration_final_eps: 0.01
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.99
    max_steps: 42000
    summary_freq: 3000

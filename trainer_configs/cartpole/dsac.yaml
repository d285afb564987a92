# Unreliable: it ended on a poor model on the one reported seed. ppo.yaml and dqn.yaml do better.
behaviors:
  CartPole:
    trainer_type: bridge_dsac
    hyperparameters:
      learning_rate: 1.0e-3
      batch_size: 128
      buffer_size: 100000
      buffer_init_steps: 1000
      steps_per_update: 8
      tau: 0.02
      n_step: 5
      learning_rate_schedule: linear
      huber_kappa: 10
      init_entcoef: 0.05
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.99
    max_steps: 36000
    summary_freq: 3000

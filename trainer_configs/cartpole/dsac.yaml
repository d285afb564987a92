behaviors:
  CartPole:
    trainer_type: bridge_dsac
    hyperparameters:
      learning_rate: 2.0e-3
      batch_size: 128
      buffer_size: 100000
      buffer_init_steps: 6000 # random play shows what both pushes do; a good policy tries only one
      steps_per_update: 8
      tau: 0.02
      n_step: 20 # the cart drifts off the track slowly
      prioritized_replay: true
      learning_rate_schedule: linear
      huber_kappa: 5
      num_quantiles: 4
      init_entcoef: 0.05
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 1 # a smoother critic sees sooner that the cart drifts off the track
    reward_signals:
      extrinsic:
        gamma: 0.995
    max_steps: 80000
    summary_freq: 3000

# The two players as one group, which earns 0.1 for each round that they play alike.
behaviors:
  RockPaperScissors:
    trainer_type: bridge_masac
    hyperparameters:
      scheme: ctde
      learning_rate: 2.0e-3
      batch_size: 32
      buffer_size: 1000
      steps_per_update: 32
      init_entcoef: 0.01
      prioritized_replay: true
    network_settings:
      hidden_units: 32
    reward_signals:
      extrinsic:
        gamma: 0.9
    max_steps: 20000
    summary_freq: 2000
environment_parameters:
  teams: 1

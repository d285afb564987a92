# These are Unity's settings for this game, without those that are the defaults.
behaviors:
  SoccerTwos:
    trainer_type: bridge_mappo
    hyperparameters: {batch_size: 2048, buffer_size: 20480, learning_rate_schedule: constant}
    network_settings: {hidden_units: 512}
    self_play: {save_steps: 50000, team_change: 200000, swap_steps: 2000}
    time_horizon: 1000
    max_steps: 50000000
    summary_freq: 50000

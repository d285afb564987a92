# unity-bridge sweep sweeps/3dball.yaml
config: ../trainer_configs/3dball/ppo.yaml
env: mock:3DBall
search: optuna
trials: 8
at_once: 2
early_stopping:
  after_steps: 12000
parameters:
  hyperparameters.learning_rate: {log_uniform: [3.0e-5, 5.0e-3]}
  hyperparameters.num_epoch: {integer: [2, 8]}
  network_settings.hidden_units: [32, 128]
  max_steps: [48000]

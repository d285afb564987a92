# Without the demonstration, which a model made, the reward is never found.
behaviors:
  Maze:
    trainer_type: bridge_auto
    hyperparameters:
      demo_path: corridor.demo
    max_steps: 20000

# The demonstration, which a model made, saves the search for the reward.
behaviors:
  Maze:
    trainer_type: bridge_auto
    hyperparameters:
      demo_path: corridor.demo
    max_steps: 20000

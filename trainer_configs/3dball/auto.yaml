behaviors:
  3DBall:
    trainer_type: bridge_auto
    max_steps: 10000

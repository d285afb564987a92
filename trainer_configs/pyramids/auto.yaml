behaviors:
  Pyramids:
    trainer_type: bridge_auto
    max_steps: 1000000

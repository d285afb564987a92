behaviors:
  Forage:
    trainer_type: bridge_auto
    max_steps: 30000

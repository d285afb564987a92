behaviors:
  PushBlock:
    trainer_type: bridge_auto
    max_steps: 200000

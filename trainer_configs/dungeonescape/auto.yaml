behaviors:
  DungeonEscape:
    trainer_type: bridge_auto
    max_steps: 2000000

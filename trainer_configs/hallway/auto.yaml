behaviors:
  Hallway:
    trainer_type: bridge_auto
    network_settings: {memory: {}}
    max_steps: 1000000

# The sides take turns, so bridge_auto learns from both. max_steps counts the decisions of both.
behaviors:
  ConnectFour:
    trainer_type: bridge_auto
    max_steps: 1000000
    self_play: {}

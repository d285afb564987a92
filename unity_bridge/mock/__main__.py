"""`python -m unity_bridge.mock` starts the mock player."""

from unity_bridge.mock.main import main

main()

"""This module lets `python -m unity_bridge.cli` run the `unity-bridge` command."""

from unity_bridge.cli.main import main

main()

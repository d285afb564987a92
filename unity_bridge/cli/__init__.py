"""This package is the `unity-bridge` command. Each subcommand is a file that imports heavy modules only when run."""

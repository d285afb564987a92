"""This package reads YAML configs into settings classes, and reports each mistake with its line."""

"""The definitions of ML-Agents' protocol, which the trainer and the mock share."""

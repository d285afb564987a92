"""Adapts this package to `mlagents-learn`, called the host: its plugin hooks, our patches to it, and its classes."""

"""A stand-in for a headless Unity build.

It shares only `protocol` with the trainer, so it tests `wire` independently.
"""

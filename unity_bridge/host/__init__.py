"""All that knows mlagents-learn: its plugin hooks, our patches in it, and the adapters to its classes."""

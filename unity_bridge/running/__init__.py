"""The Runner, and all that needs both collecting and learning."""

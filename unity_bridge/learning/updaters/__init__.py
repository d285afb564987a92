"""When an agent learns, and from what."""

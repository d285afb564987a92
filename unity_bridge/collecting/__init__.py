"""Acting in environments, and turning what happens into Transitions. Nothing here learns."""

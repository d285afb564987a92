"""The neural networks that algorithms are built from: encoders, action heads, critics, the actor and the optimiser."""

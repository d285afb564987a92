"""Uses Ray to run players on other machines, and to run sweeps. No other package imports Ray."""

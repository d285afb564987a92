"""Ray: players on other machines, and sweeps. Nothing else imports it."""

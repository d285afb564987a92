"""This package holds small tools that every other may use: errors, safe files and the declaration of settings."""

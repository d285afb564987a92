"""Small tools that every package may use: errors, files and the declaration of settings."""

"""The dispersion models, built in or a user's own."""

"""Scorers: what gives each candidate its value. Nothing here imports torch."""

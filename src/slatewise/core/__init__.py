"""Requests, candidates, the four roles, settings and errors."""

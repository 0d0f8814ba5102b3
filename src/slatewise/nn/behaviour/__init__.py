"""History encoders: each turns a user's events into fields of every candidate."""

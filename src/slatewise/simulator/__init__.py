"""A simulated marketplace. It shares no code with any model."""

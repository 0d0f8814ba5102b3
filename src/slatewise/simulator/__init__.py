"""Generated worlds. They share no code with any model."""

"""Teachers: what fits each learnt channel."""

"""Reading users' histories into the arrays that a history encoder takes, alike for training and serving."""

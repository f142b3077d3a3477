"""The multinomial probit: its errors' covariance, and the normal probabilities that it needs."""

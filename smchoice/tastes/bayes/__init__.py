"""Random coefficients, by Markov chain Monte Carlo."""

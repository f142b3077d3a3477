"""Sampling the mixed logit's posterior by Markov chain Monte Carlo."""

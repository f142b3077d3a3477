"""Likelihoods, their maximisation, and the uncertainty of the estimates."""

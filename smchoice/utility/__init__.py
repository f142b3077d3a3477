"""The first part of a model: each row's utility, from a person's coefficients."""

"""The third part of a model: how coefficients vary over persons."""

"""The models: two bases, then one module a model."""

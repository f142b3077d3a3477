"""Random coefficients, by maximum simulated likelihood."""

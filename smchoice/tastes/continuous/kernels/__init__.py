"""The compiled loops of the simulated likelihood."""

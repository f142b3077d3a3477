"""What follows from a fitted model, written once against its tastes."""

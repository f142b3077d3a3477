"""What ``fit`` returns."""

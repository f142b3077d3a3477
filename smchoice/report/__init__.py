"""Summary tables and pictures."""

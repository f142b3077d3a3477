"""From a table of choices to validated arrays."""

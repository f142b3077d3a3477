"""How coefficients vary over persons, and the draws that integrate over them."""

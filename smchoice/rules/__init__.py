"""The second part of a model: from utilities to choices."""

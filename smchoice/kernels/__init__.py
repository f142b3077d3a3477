"""Compiled loops. Arrays in, arrays out: nothing here knows pandas or a name."""

"""One class for each kind of field, from its encoded values to its embedding."""

"""A streaming update of particle records."""

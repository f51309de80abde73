"""Find the role of each column, from its name and a sample of its values."""

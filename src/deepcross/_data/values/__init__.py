"""Convert raw cells to canonical values, in the same way for files, data frames and requests."""

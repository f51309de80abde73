"""Raw cells to canonical values. Files, data frames and requests all go through these."""

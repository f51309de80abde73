"""From data and settings to a model. The commands and the estimator all train through here."""

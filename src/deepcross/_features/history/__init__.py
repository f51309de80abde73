"""Counters of recent clicks by user and item. Training, scoring and the server all use these."""

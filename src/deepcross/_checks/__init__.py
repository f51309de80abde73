"""Checks of encoded rows: label leakage, drift, and overlap with the training rows."""

"""Optimisers, and the loop that turns an encoded dataset into trained members."""

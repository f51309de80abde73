"""What only a call from Python needs: its arguments, its training run, and its display."""

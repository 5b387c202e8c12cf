"""What operators see of a running door."""

"""What was configured, kept apart from live state."""

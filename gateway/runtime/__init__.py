"""Time, background tasks, bounded tables and the log: what every stage needs from the process that it runs in."""

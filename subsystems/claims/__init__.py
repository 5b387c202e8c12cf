"""Demo app: open, list and settle insurance claims."""

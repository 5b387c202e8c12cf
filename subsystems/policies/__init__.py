"""Demo app: look up made-up insurance policies."""

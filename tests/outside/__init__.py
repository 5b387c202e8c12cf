"""Tests against other people's programs, run by `make test-all`."""

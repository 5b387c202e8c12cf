"""What the door keeps in its state directory."""

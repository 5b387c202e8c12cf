"""Apps that live behind the door. They import nothing from `gateway`."""

"""What is timed. Each module runs in the environment of its own library."""

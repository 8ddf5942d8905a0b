"""The `minimcp` command. It is not part of the single file."""

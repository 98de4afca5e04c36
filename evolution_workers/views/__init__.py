"""What the CLI, the console and the metrics show, as plain data."""

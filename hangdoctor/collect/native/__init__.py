"""Native stacks, read from the memory of a blocked thread without pausing it."""

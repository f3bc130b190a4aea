"""What the rules share about ranks that went different ways, or that are slow."""

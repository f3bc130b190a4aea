"""What the rules build their findings with."""

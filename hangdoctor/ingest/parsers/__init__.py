"""One parser for each form of text."""

"""The data that flows through hangdoctor: typed, frozen and versioned."""

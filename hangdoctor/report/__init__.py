"""Assembles the Report on a snapshot."""

"""Advice on data loading."""

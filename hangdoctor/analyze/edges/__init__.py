"""Whom each wait is for."""

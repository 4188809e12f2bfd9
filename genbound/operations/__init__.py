"""Declaring an operation, and finding it by its name."""

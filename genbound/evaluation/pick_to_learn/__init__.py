"""Pick-to-Learn: models that a few of their training rows determine, and their certificates."""

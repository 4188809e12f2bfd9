"""The two papers' simulations, their claims, and how those are reproduced."""

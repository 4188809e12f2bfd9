"""Noisy gradient descent in a random subspace, and what it reveals about its data."""

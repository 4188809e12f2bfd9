"""How good is this model? Certified metrics, thresholds and rankings."""

"""The claims of the two papers, and how `genbound reproduce` runs and judges them."""

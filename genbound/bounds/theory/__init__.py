"""The mathematics that several bounds share. Every function takes numbers or arrays."""

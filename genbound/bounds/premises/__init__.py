"""Checks of what a certificate assumes about its data, for every subject that certifies."""

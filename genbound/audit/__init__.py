"""Certificates and memorization reports for models trained elsewhere, from arrays alone."""

"""One module a bound, named after it; each declares `operation`."""

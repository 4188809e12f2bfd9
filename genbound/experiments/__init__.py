"""One module an experiment, named after it; each declares `operation`."""

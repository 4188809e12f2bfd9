"""The store, the queue and the worker processes."""

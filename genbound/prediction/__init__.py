"""Stored models, and their predictions for new rows."""

# The cells to a side, and the directions of edges, that describe an image.
IMAGE_CELLS, IMAGE_ORIENTATIONS = 7, 12
IMAGE_FEATURES = IMAGE_CELLS**2 * IMAGE_ORIENTATIONS

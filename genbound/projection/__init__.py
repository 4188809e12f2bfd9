"""Random projection and quantization: the scheme, the convex problems and the tracing attack."""

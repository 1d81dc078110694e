"""The graph: normalised adjacency from GraphFrames, and arithmetic on blocks of users."""

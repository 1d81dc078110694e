"""The one way from a history to a model and its tables, and the Python API on top of it."""

"""Jobs, and the run folders that they publish."""

"""Lists from any sources: candidates, features, the ranker, rules and reasons."""

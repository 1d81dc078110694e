"""Lists for any model: candidates from several sources, a ranker, rules and reasons."""

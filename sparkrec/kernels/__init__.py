"""Sparse and dense arithmetic, and numbers for ids. No Spark, and no recommender terms."""

"""Runs a function of blocks of users: in one task, in a barrier stage, or on RDDs."""

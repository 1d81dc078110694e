"""Interactions, trust and items by block of users, and the hold-out."""

"""DLRASN: item vectors, by Skip-gram over sessions."""

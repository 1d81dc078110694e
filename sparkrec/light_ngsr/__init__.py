"""Light_NGSR: predicted ratings and lists, from ratings and trust."""

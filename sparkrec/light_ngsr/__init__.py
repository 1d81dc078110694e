"""Light_NGSR: predicted ratings, by propagation over ratings and trust."""

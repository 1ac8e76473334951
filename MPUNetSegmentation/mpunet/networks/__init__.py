"""The network, and everything else that needs torch."""

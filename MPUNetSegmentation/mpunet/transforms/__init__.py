"""The steps before and after the network that are the same for every anatomy."""

"""Reading data sets, caching their preprocessed arrays, and sampling patches."""

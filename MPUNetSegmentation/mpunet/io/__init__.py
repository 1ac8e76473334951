"""Reading studies from files and writing label maps to them."""

"""Tables, pages and images for people to read."""

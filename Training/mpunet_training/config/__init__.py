"""Recipes, data set descriptions, and the settings that are derived from the data."""

"""Version numbers. They are not in `__init__`, which imports the modules that need them."""

__version__ = "0.7.0"

# Part of every cache key. Increment it when prepared arrays no longer suit the preprocessing.
PIPELINE_VERSION = 2

"""Conversions between MRML nodes and the engine's types, and all that a scene stores."""

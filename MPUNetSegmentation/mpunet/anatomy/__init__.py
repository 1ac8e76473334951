"""All that differs between anatomies. Other packages reach it through `registry`'s profiles."""

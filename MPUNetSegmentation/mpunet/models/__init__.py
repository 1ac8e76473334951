"""A model as data: its config, labels and terminology. Nothing here needs torch."""

"""The `mpunet-train` command."""

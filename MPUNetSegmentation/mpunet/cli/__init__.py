"""The `mpunet` command."""

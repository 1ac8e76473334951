"""Commands that build the auxiliary models and generate training cases."""

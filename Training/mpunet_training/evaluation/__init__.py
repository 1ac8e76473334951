"""Scoring an exported model on labelled cases."""

"""Cross-validation and ablation: series of ordinary training runs."""

"""Training, evaluating and exporting MPU-Net models."""

"""`mpunet batch`: from a cohort to one output directory, which runs and machines can share."""

"""Point-in-time joins, the assessment of prediction tasks, and the scores of frozen predictions."""

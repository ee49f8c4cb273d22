"""Training: run folders, recipes and one trainer for each family of models."""

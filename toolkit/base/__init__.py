"""Plumbing that every layer shares: errors, files, images, the console."""

"""Outlines, label formats and Label Studio."""

"""Brings in the files that people have: image folders, label exports and reference tables."""

"""The older networks of the stereo survey: learned stages, and six that match end to end."""

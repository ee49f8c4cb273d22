"""Training and export of the ridge segmentor."""

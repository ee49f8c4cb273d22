"""The joint network as a segmentor."""

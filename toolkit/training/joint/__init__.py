"""Training the joint network: ridge with a stereo head."""

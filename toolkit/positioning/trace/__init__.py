"""Branch-native stereo: a branch is matched as one smooth tube, not as pixels."""

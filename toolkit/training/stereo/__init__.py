"""Training stereo networks: with true disparity, or from the images, a radiance field or a teacher."""

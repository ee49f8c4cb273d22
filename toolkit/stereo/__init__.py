"""Dense stereo matchers: a rectified pair in, a disparity map out."""

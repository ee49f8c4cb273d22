"""Where stereo frames come from: the ZED SDK, a ZED on plain USB, or a video file."""

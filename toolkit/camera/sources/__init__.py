"""Where stereo frames come from: the ZED SDK, a ZED on plain USB, a video file or a ROS bag."""

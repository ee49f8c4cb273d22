"""From outlines and a stereo pair to branches in 3D."""

"""From a frame source into a data set: shot checks, keys, preview and the session."""

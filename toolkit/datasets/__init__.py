"""The pair store, its splits and references, public stereo sets and the simulator."""

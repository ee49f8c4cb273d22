"""Simulated stereo pairs of trees and rooms, with exact truth. Start at `shot.simulate`."""

"""Patch matching: searches for image regions that resemble a hole's context, and estimates made from the matches."""

"""Generators and assertions that several test modules share."""

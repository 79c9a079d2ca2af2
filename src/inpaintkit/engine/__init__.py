"""Splits frames into tasks for the methods in `solvers`, and returns the filled windows."""

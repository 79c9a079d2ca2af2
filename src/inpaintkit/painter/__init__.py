"""The painter: a local web application for drawing masks and filling them in rounds."""

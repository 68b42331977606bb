"""The report's figures. Each is an SVG document that stands on its own."""

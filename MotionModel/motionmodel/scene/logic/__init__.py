"""Each Slicer module's work, for its panel and for scripts."""

"""The simpler methods that the papers compare their networks with."""

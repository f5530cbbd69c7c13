"""Comparing and registering 2D images, quickly enough for every frame."""

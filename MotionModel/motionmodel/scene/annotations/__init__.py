"""The user's landmarks and contours, and the images that they were drawn on."""

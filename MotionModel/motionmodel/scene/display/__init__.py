"""What the views draw: motion, maps, contours, plots and layouts."""

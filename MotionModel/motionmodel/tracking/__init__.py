"""From a frame to the motion in it: the estimators of the default method, and their verdicts."""

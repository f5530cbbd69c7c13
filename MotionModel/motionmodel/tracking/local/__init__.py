"""The local step: what a frame shows at each target, beyond the fit of the whole."""

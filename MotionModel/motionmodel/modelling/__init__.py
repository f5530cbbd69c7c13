"""Patient models from 3D imaging, and their place in the room."""

"""The Motion Track panel: its three steps, and the sections under each."""

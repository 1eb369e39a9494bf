"""Back ends: each runs the primitives on one kind of device."""

"""Recording primitives as graphs, improving those, and replaying them. It knows no back end."""

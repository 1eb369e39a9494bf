"""The file formats of Paddle."""

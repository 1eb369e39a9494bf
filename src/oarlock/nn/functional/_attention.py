"""Part of the neural-network API."""

__all__: list[str] = []

"""What changes tensors behind the tape: accumulating gradients, and writes in place."""

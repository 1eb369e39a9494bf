"""What runs kernels: the thread pool, the allocator and native programs."""

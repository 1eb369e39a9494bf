"""`python -m paddle.distributed.launch`: starts the ranks of a job on this host."""

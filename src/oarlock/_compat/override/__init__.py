"""`oarlock run` puts this folder first on PYTHONPATH, so it holds nothing but `paddle.py`."""

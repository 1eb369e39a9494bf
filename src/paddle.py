"""Makes `import paddle` import Oarlock. A real `paddle` package in the same folder wins."""

from oarlock._compat.alias import install

install()

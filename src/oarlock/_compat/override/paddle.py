"""Makes `import paddle` import Oarlock, ahead of an installed PaddlePaddle."""

from oarlock._compat.alias import install

install()

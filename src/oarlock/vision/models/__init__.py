"""Image classifiers. Their attributes have Paddle's names, so checkpoints serve both frameworks."""

import sys

from .alexnet import *
from .densenet import *
from .googlenet import *
from .inceptionv3 import *
from .lenet import *
from .mobilenetv1 import *
from .mobilenetv2 import *
from .mobilenetv3 import *
from .resnet import *
from .shufflenetv2 import *
from .squeezenet import *
from .vgg import *

# These functions have their modules' names. A first import of such a module under the name
# `paddle` would put it in the function's place.
if sys.modules.get("paddle") is sys.modules["oarlock"]:
    for _name in ("alexnet", "googlenet"):
        sys.modules[f"paddle.vision.models.{_name}"] = sys.modules[f"{__name__}.{_name}"]

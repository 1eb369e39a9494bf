"""The logger that libraries share with Fleet."""

import logging

logger = logging.getLogger("oarlock.fleet")

"""The types of Paddle's programs, which libraries name in `isinstance`."""

from .optimizer._hooks import Block as Block
from .static._program import Program as Program
from .static._program import Variable

Value = Variable

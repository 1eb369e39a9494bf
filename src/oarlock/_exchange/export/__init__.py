"""Turning a traced function into a program of Paddle's operators.

The script runs on several *samples* side by side, which differ in every open size. Each of its
calls is heard as primitives, or as a function of the API that has a rule of its own. A size that
differs between the samples is then worked out from the sizes that the call was given (`sizes`).
The finished program has to give eager mode's results for one more size.
"""

from .exporter import exported as exported

"""How near a state is to the end of its episode, for splitting."""

from valuefit.core.arrays import Floats
from valuefit.core.jit.parts import Part

RATINGS = 2048


class Danger(Part):
    def rating(self, observation: Floats) -> int:
        """From 0 to `RATINGS` − 1, and higher where an ending is likelier. Only the order matters."""
        return 0

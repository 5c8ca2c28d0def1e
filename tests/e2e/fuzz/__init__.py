"""Generated and damaged input. Each is taken or refused, and none gives a 500, a panic or a hang."""

import os

SEED = int(os.environ.get("FUZZ_SEED", "1"))
# Multiplies the number of cases.
EFFORT = int(os.environ.get("FUZZ_EFFORT", "1"))

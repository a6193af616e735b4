"""The HTTP service."""

import gc

# Loading libraries and kernels makes millions of lasting objects, and collecting among them would slow every start.
# `service.memory.finish_loading` puts the threshold back.
gc.set_threshold(100_000)

"""From the inventory, the facts and what already runs to a plan. Nothing here does I/O."""

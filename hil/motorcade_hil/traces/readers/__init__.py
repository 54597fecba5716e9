"""One module for each kind of trace file. `kinds` tells them apart."""

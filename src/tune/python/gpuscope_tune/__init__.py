"""The parts of `gpuscope tune` that run in the Python of the program that it tunes."""

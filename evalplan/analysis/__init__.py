"""Statistics: arrays in, frozen results out. No I/O and no printing."""

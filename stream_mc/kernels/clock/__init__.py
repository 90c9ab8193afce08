"""Times to places on a grid. `docs/times.md` gives the rules."""

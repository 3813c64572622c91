"""Which rows a study shows: possible values, plausible clocks, and precedence among sources."""

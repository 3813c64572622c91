"""`mdf run`: a TOML recipe of steps, of which only what changed is run again."""

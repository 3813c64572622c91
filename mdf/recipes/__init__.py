"""Running many steps in one go: a TOML recipe with `mdf run`, and a made-up study with `mdf demo`."""

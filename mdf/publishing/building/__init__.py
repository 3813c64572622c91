"""Building a release: choosing its columns, masking their values, and writing its documents."""

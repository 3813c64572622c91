"""What every part of mdf needs and no user does: errors, files, options, progress and the like."""

"""Getting data into a study: validated, pseudonymised and accounted for, whatever the source."""

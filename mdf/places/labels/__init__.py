"""Context labels, such as home, school and holiday, from places and the zones that a researcher draws."""

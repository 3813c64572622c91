"""Whose each row is: the roster, enrolment, online accounts, and people who withdrew."""

"""Tables and statements that describe a posterior."""

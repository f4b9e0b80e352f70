"""Virtual clusters accept a container whether or not it will ever run. This asks their host, and never writes to it."""

"""The shell programs that run in our containers, and the formats that we share with them."""

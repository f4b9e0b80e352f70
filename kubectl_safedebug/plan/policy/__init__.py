"""What admission changes or refuses, and what a container refers to."""

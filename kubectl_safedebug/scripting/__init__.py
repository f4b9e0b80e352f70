"""Running a script's steps, driving a terminal with pexpect, and recording. Knows a `Process`, not Kubernetes."""

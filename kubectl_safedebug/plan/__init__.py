"""Pure decisions: a pod and options go in, container specs and verdicts come out."""

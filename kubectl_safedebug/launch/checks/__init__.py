"""What the cluster is asked before the first write."""

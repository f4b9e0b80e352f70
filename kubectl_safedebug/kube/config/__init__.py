"""Which cluster, and as whom: the kubeconfig, credentials, TLS and proxies."""

# The template of krew's manifest. `make krew` fills it in, and repeats the platform for each archive in dist/.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: safedebug
spec:
  version: v${version}
  homepage: ${homepage}
  shortDescription: Debug production pods and leave nothing running
  description: |
    Adds a debug container, with sidecars if you like, to a running pod. It
    checks before it writes, never waits without a deadline, returns the
    command's true exit code, and ends what it started. It copies files both
    ways, runs scripts over many pods, and verifies on a virtual cluster that
    each container reached the host.
  caveats: |
    For completion, write this helper into a folder on your PATH:
      mkdir -p ~/.local/bin
      kubectl safedebug completion > ~/.local/bin/kubectl_complete-safedebug
      chmod +x ~/.local/bin/kubectl_complete-safedebug
  platforms:
    - selector:
        matchLabels:
          os: ${os}
          arch: ${arch}
      uri: ${uri}
      sha256: ${sha256}
      bin: kubectl-safedebug

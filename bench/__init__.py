"""kubectl safedebug beside real kubectl, on the same real cluster. See docs/performance.md."""

"""What any layer needs: errors, deadlines, threads, units and text."""

"""What scripts/bench measures. docs/performance.md has the results."""

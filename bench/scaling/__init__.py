"""The measurements of docs/simulation.md."""

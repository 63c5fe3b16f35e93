"""The parts of compare_with_r.py."""

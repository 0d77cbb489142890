"""Holds unit_rows.so, which ptxrt finds through this package's entry point."""

"""The orders story behind `drasi-workflows demo`."""

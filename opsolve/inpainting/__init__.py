"""Filling the gaps in images, rasters and volumes."""

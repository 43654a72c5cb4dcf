"""What each chart shows, written once with Altair for `--plot`, the explorer and notebooks.

formats/chart.py turns a chart into a picture. Altair is slow to import, so each function imports it for itself.
"""

"""JOINED: say what this folder holds."""

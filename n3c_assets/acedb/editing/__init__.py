"""Applying lines one by one, in the order of their file: patches, and dumps that hold edits."""

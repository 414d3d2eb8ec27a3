"""ACeDB databases: `.ace` dumps and patches as facts with history."""

"""The `n3c` command. Modules here import heavy libraries inside commands, so help is quick."""

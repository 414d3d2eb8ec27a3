"""What every domain shares: settings, the lake, the engine, readers and errors."""

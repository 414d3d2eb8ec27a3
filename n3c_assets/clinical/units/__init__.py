"""Units: from text to UCUM concepts, and from many units to one for each variable."""

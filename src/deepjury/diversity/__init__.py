"""The papers' diversity methods as pure array functions: codes, switching, emphasis, voting and measures."""

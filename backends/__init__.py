"""The op vocabulary, the Backend interface, and one implementation for each device."""

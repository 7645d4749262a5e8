"""An emulator of an HTCondor pool for fault-injection testing."""

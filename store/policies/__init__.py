"""Policy files: reading, writing and editing them, and the shipped presets and command packs."""

"""Each family of commands' arguments. Nothing heavy is imported here."""

"""How `sbx secret set` stores a secret: `common` for any, and a module for each service that needs more."""

"""The Azure family: Resource Manager, Key Vault, Storage and Microsoft Graph."""

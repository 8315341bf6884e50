"""The mitmproxy addons that enforce, inject and record."""

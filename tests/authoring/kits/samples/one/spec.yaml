schemaVersion: "1"
kind: mixin
name: notes
network:
  allowedDomains:
    - api.example.test:443
    - "*.cdn.example.test"
  deniedDomains:
    - ads.cdn.example.test
  serviceDomains:
    api.example.test: notes
  serviceAuth:
    notes:
      headerName: X-Notes-Key
      valueFormat: "%s"
credentials:
  sources:
    notes:
      env: [NOTES_KEY]
commands:
  install:
    - command: echo skipped

schemaVersion: "2"
kind: mixin
name: notes
permissions:
  network:
    allow: ["notes.origin.test", "*.cdn.example.test"]
    deny: ["ads.cdn.example.test"]
credentials:
  - service: notes
    apiKey:
      name: NOTES_KEY
      proxyManaged: true
      inject:
        - {domain: notes.origin.test, header: X-Notes-Key, format: "%s"}

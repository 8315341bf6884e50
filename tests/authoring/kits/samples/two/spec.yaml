schemaVersion: "2"
kind: mixin
name: notes
args:
  api:
    default: api.example.test
permissions:
  network:
    allow:
      - "${{ kit.args.api }}:443"
      - "*.cdn.example.test"
    deny:
      - ads.cdn.example.test
credentials:
  - service: notes
    apiKey:
      name: NOTES_KEY
      proxyManaged: true
      inject:
        - domain: ${{ kit.args.api }}
          header: X-Notes-Key
          format: "%s"
setup:
  install:
    - command: echo ${{ kit.env.HOME }}

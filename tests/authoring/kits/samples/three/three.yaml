# syntax=docker/sandbox-kit:3
schemaVersion: "3"
kind: mixin
displayName: Notes
capabilities:
  - type: com.docker.sandbox/network-policy@2
    config:
      install:
        allow: [downloads.example.test]
      runtime:
        allow:
          - api.example.test:443
          - "*.cdn.example.test"
          - hosts: [docs.example.test]
            methods: [GET]
            paths: [/v1/**]
        deny:
          - ads.cdn.example.test
  - group:
      optional: true
      capabilities:
        - type: com.docker.sandbox/credential@1
          config:
            service: notes
            phase: [install, runtime]
            apiKey:
              name: NOTES_KEY
              inject:
                - {domain: api.example.test, header: X-Notes-Key, format: "%s"}
  - type: com.docker.sandbox/volume@1
    config: {path: /data}

version: v1
services:
  - name: shop
    project: web
    action: enforce
    allowed_domains:
      - api.example.com
      - "*.cdn.example.com"
default:
  project: other
  action: enforce
global_deny_list:
  - bad.example.com

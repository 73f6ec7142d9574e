# The API refuses everyone until a token is listed here. See docs/http-api.md.
tokens:
#  - {sha256: HASH, tenant: acme, user: ada}

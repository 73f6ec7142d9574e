# Shares a backlog among tenants.
matching.enableFairness:
  - value: true

# The settings of both workers. See docs/fleet.md and docs/http-api.md.
harnesses: [base, coder]
retention: 30d

api:
  listen: ":8080"
  tokens_file: tokens.yaml
  # model: PROVIDER/NAME
  workspaces:
    own: /workspaces/{tenant}/{user}

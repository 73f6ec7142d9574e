# The settings of every worker. See docs/fleet.md and docs/http-api.md.
harnesses: [base, coder]
retention: 30d

api:
  listen: ":8080"
  tokens_file: ../tokens/tokens.yaml
  # model: PROVIDER/NAME
  workspaces:
    own: /workspaces/belay-workspace-0/{tenant}/{user}

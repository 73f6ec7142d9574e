# The settings of every worker. See docs/fleet.md and docs/http-api.md.
harnesses: [base, coder]
retention: 30d
# A workspace pod has 4 GiB for all its commands. Raise the two together.
command_limits: {memory: 1536MiB, processes: 1024}

api:
  listen: ":8080"
  tokens_file: ../tokens/tokens.yaml
  # model: PROVIDER/NAME
  workspaces:
    own: /workspaces/belay-workspace-0/{tenant}/{user}

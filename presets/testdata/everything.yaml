id: everything
extends: base
instructions: |
  Answer from the café's records.
  Cite them.
models:
  main:
    model: anthropic/big
    price: {input: 3.00, output: 15.00}
abilities:
  - {type: workspace, access: write, shell: true}
  - web
  - read_output
  - plan
  - request_input
  - type: subagents
    kinds:
      thinker: {description: Thinks without tools., grants: {tools: []}}
  - wait
  - {type: temporal, name: refund, description: Refund an order., activity: Refund, task_queue: orders, class: destructive}
  - {type: text, text: We open at 7:00.}
  - {type: files, paths: [docs/returns.md]}
  - context_files
  - {type: skills, dirs: [skills]}
  - {type: virtual_files, scope: user}
  - notes
  - session_search
  - {type: mcp, id: orders, command: [orders-mcp, --port, 8080], read_only: [lookup]}
  - {type: mcp_resources, command: [docs-mcp], uris: ["docs://guide"], mime_types: [text/plain]}
  - {type: mcp_config, files: [.mcp.json]}
policy:
  - tool: refund
    when: args.amount > 50
    action: ask
budgets:
  max_model_calls: 1200
  max_cost: 0.50
revision_effects: true
context: {builder: summarize, keep_turns: 2}
completion:
  - {type: verify, command: make test}
  - critic
  - {type: output_schema, schema: {type: object}}

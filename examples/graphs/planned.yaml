# A model writes the graph from a catalog, and a person approves it before it runs.
#
#   belay graph run examples/graphs/planned.yaml --model script/examples/graphs/planned.script.yaml \
#     --workspace examples/graphs
name: planned
state:
  goal: "Say what approval.yaml does."
answer: "${state.work.text}"
nodes:
  - id: work
    plan:
      goal: "${state.goal}"
      approve: true
      catalog:
        - {tool: read_file}
        - {tool: list_files}
        - name: writer
          description: Explains what it is shown, in one paragraph.
          agent: {grants: {tools: []}}

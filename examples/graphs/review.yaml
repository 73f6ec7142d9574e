# Three reviewers work side by side. The synthesis starts when two have answered,
# and the third is cancelled.
#
#   belay graph run examples/graphs/review.yaml --model script/examples/graphs/review.script.yaml
name: review
state:
  change: "the last commit"
answer: "${state.synthesis.text}"
nodes:
  - id: correctness
    agent:
      prompt: "Review ${state.change} for correctness."
      grants: &reading {tools: [read_file, list_files, search]}
  - id: security
    agent: {prompt: "Review ${state.change} for security.", grants: *reading}
  - id: style
    agent: {prompt: "Review ${state.change} for style.", grants: *reading}
  - id: synthesis
    inputs_from: [correctness, security, style]
    join: 2
    agent:
      grants: {tools: []}
      prompt: |
        Merge these reviews into one verdict:
        ${["correctness", "security", "style"].filter(r, r in state).map(r, r + ": " + state[r].text).join("\n")}

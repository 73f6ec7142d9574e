conversations:
  - when: Merge these reviews
    replies: [{text: "Merge it once the empty list is handled."}]
  - when: for correctness
    replies: [{text: "An empty list is not handled."}]
  - when: for security
    replies: [{text: "No input reaches a shell."}]
  - when: for style
    replies: [{text: "Still reading.", delay: 10m}]

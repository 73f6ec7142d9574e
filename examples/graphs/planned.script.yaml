control:
  - text: |
      {"base": 0, "steps": [
        {"id": "read", "use": "read_file@1", "args": {"path": "approval.yaml"}},
        {"id": "explain", "use": "writer@1", "args": {"prompt": "Explain this graph.", "inputs": [{"$from": "read.text"}]}}
      ]}
conversations:
  - when: "name: refund"
    replies: [{text: "It works out a refund, and records it once a person agrees."}]

# The model of the examples. The user's message chooses the conversation.
replies:
  - text: Done.
conversations:
  - when: Where is order 42?
    replies:
      - tool_calls: [{name: track, arguments: {id: "42"}}]
      - text: Order 42 left today.
  - when: Refund order
    replies:
      - tool_calls: [{name: refund, arguments: {id: "42"}}]
      - text: Order 42 is refunded.
  - when: Replace order
    replies:
      - tool_calls: [{name: ship, arguments: {id: "42"}}]
      - text: A replacement is on its way.
  - when: "Classify:"
    replies:
      - text: '{"order": "42", "urgent": true}'
  - when: Is this receipt valid?
    replies:
      - text: The receipt is valid.

id: support
abilities:
  - {type: tickets, queue: returns}
  - {type: tool, name: refund}

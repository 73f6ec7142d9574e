# A flow with no model. Writing the file waits for a person, for up to a week.
#
#   belay graph run examples/graphs/approval.yaml --workspace "$(mktemp -d)" --input '{"amount": 120}'
name: refund
state: {order: "42", amount: 20}
nodes:
  - id: fee
    set: {payout: "state.amount - 5"}
  - id: flag
    when: "state.amount > 100"
    set: {large: true}
  - id: record
    inputs_from: [fee]
    depends_on: [flag]
    tool: write_file
    args: {path: "refund-${state.order}.txt", content: "Pay ${state.payout} for order ${state.order}.\n"}
    set: {recorded: result.ok}

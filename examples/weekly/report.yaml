name: weekly-report
state:
  verdict: {approved: false, comment: ""}
answer: "${state.report}\n\nApproved by ${state.verdict.by}."
nodes:
  # The three researchers work at once. Each gets a second try.
  - {id: sales, agent: {prompt: Research last week's sales.}, timeout: 10m, retry: {attempts: 2}}
  - {id: support, agent: {prompt: Research last week's support tickets.}, timeout: 10m, retry: {attempts: 2}}
  - {id: costs, agent: {prompt: Research last week's costs.}, timeout: 10m, retry: {attempts: 2}}

  # The writer goes ahead with whatever they have found.
  - id: write
    inputs_from: [sales, support, costs]
    join: settled
    agent:
      prompt: |
        Write the weekly report from these findings.
        Sales: ${has(state.sales) ? state.sales.text : "unknown"}
        Support: ${has(state.support) ? state.support.text : "unknown"}
        Costs: ${has(state.costs) ? state.costs.text : "unknown"}
    set: {report: result.text}

  # A rejection sends the report back with the comment, at most three times.
  - id: review
    inputs_from: [write]
    repeat:
      while: "!state.verdict.approved"
      max_iterations: 4
      nodes:
        - {id: verdict, approval: {show: "${state.report}"}}
        - id: repair
          inputs_from: [verdict]
          when: "!state.verdict.approved"
          agent: {prompt: "Revise this report. The reviewer says: ${state.verdict.comment}\n\n${state.report}"}
          set: {report: result.text}

# These replies stand in for a model. The research into costs always fails.
conversations:
  - {when: last week's sales, replies: [{text: Sales rose by 4%.}]}
  - {when: last week's support tickets, replies: [{text: 31 tickets were closed.}]}
  - {when: last week's costs, replies: [{error: {kind: permanent, message: the request was refused}}]}
  - {when: Write the weekly report, replies: [{text: "Sales rose by 4%, and 31 tickets were closed."}]}
  - {when: Revise this report, replies: [{text: "Sales rose by 4%, and 31 tickets were closed. The figures for costs are missing."}]}
